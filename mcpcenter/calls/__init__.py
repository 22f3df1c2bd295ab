"""The path of a call, and discovery."""
