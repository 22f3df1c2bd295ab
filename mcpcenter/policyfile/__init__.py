"""This package applies a YAML policy file to the center, and exports the center's policy as one."""
