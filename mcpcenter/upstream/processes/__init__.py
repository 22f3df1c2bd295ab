"""Starts child processes, confines them in a sandbox, and keeps their output."""
