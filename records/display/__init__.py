"""The blocks that all output is made of, and their renderers: terminal, Markdown and HTML."""
