"""Runs a team's own tests: pytest, vitest, jest, or any program that writes a results file."""
