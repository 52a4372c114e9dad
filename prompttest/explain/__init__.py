"""Blame, coverage, calibration and drafts, all built on the gate."""
