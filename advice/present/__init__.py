"""Presents a drain plan in the terminal, as JSON and as a page."""
