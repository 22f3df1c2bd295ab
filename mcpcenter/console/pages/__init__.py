"""Workflow pages inside the admin site."""
