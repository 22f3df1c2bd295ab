"""These modules describe a tool: its definition, the limits on that, its schema and its two names."""
