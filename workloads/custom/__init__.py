"""A workload of the user's."""
