"""Decisions, as pure functions of a snapshot of the policy."""
