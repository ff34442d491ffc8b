"""What follows a commit: run, notify, export."""
