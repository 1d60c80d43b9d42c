"""Computes numbers and enums from a DataFrame of trials. Nothing here words a result."""
