"""A file or a constant becomes messages."""
