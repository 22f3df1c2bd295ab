"""Passes progress, logs, questions and change notifications between servers and hosts."""
