"""Messages, transcripts, ids and errors, which every other folder uses."""
