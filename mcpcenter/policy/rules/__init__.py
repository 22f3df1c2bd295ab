"""Fixed checks on one argument."""
