"""Stage: from a file to batches of text with line numbers."""
