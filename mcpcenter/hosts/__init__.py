"""Writes and reads each host's config format. It ships with the client, so it needs only tomlkit."""
