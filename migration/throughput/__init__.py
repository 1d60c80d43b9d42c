"""Migrates a QEMU that runs no guest, to measure what a path carries and what that costs."""
