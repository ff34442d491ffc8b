"""Stage: from the folder to files that are ready."""
