"""This package holds the base classes on which the admin class of each table is built."""
