"""Measurements and VMs in, a drain plan out."""
