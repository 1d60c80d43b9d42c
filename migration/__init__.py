"""Runs one whole trial, from a typed description to an immutable result."""
