"""Reading a host's settings over SSH. The platforms share these parts, which change nothing."""
