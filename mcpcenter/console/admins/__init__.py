"""This package holds the admin class of each table, which gives it a list and a page for each row."""
