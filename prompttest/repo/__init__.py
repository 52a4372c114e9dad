"""Git, and the files of a commit or of the working tree."""
