"""Watches a host's traffic. `watch.py` starts `program/` on the host."""
