"""These actions change what the center knows of servers: their tools, health and files."""
