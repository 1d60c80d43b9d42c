"""Words a plan for the terminal, for JSON and for a page."""
