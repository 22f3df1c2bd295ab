"""The policy as YAML, in and out."""
