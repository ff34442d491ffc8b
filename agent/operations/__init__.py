"""What an operator asks for: init, check, explain, retry, undo, adopt."""
