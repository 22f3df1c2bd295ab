"""This package holds the console's pages for tasks that are more than one table's list or form."""
