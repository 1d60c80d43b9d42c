"""Reads a study file, plans its trials and runs them."""
