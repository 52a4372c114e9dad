"""An answer passes or fails, with a reason."""
