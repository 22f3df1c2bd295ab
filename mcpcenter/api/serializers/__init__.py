"""The API's shapes."""
