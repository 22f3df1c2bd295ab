"""This package holds the form fields and forms that turn typed text into values, and values back into text."""
