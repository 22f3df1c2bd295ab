"""Reads: the policy snapshot, and who may see or do what."""
