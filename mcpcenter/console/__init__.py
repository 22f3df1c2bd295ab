"""Door: the console, which is a Django admin site."""
