"""Listeners to the event stream: the console, JSON lines and metrics."""
