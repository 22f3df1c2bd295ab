"""This package loads the policy from the database into the in-memory snapshot from which calls are decided."""
