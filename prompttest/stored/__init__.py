"""What users keep: results, records and comment state, in every version that was released."""
