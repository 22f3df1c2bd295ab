"""Sends the center's outbound HTTP requests, including those that it makes as an OAuth client."""
