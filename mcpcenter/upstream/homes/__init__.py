"""Keeps each member's files for a server: a home folder, and a copy of the server's package."""
