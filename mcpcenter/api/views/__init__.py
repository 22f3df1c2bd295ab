"""This package holds the API's views, in one module for each subject."""
