"""Computes statistics and verdicts from a DataFrame of trials. `present` puts them in words."""
