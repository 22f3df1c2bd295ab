"""These actions change secrets, credentials for servers, and the keys that encrypt them."""
