"""Each host's config format."""
