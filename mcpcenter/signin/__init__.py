"""Door: signing in."""
