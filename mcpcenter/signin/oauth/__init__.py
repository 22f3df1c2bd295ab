"""This package is the OAuth 2.1 authorization server at which hosts sign in."""
