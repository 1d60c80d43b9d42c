"""Defines trial records, the run folder, units and errors."""
