"""Measured migrations and a list of VMs in, and a drain plan with its settings out."""
