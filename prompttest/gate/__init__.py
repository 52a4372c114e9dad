"""What changed, run both versions, compare, follow up, decide: one Result."""
