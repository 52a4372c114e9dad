"""A Result as markdown, terminal text, JSON, JUnit or HTML. Rendering is pure."""
