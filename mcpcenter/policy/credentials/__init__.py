"""This package tells credentials from other text, and handles the `${secret:NAME}` references that replace them."""
