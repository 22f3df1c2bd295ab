"""Authenticates hosts to the center, and the center to servers."""
