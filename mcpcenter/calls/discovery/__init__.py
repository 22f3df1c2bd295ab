"""This package connects to servers to check their health and to read what they offer."""
