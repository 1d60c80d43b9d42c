"""Captures a host's network traffic. `watch.py` starts `program/` on the host."""
