"""Turns a promptfoo config into suites. `importer.py` runs the steps."""
