"""These modules keep secrets and personal data out of results, stored definitions and the audit log."""
