"""These modules choose the tools that a host is shown, in its lists and in search mode."""
