"""Is it encrypted? The capture, the verdict, the operator's move, and the check of their hosts."""
