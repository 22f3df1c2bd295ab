"""Real parts for the tests to work with."""
