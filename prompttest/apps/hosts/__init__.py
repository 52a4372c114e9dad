"""Scripts that run in the user's own Python or node. prompttest starts them, and never imports them."""
