"""Migrates a QEMU that runs no guest, to measure a transport's throughput and CPU cost."""
