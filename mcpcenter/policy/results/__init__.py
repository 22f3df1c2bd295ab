"""These modules guard results by cutting long ones into pages and by spotting prompt injection."""
