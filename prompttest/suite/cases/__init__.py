"""The steps from a dataset to cases. `suite/case_reader.py` runs them."""
