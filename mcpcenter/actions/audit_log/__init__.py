"""These actions summarize, verify and archive the audit log."""
