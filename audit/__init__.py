"""Audits whether a live migration is encrypted, and checks hosts' migration settings."""
