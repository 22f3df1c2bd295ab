"""This package overrides Django's formats for English."""
