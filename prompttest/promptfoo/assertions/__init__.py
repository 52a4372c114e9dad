"""promptfoo's assertions become checks that pass and fail on the same answers, or notes."""
