"""The console is the web interface for people. It is a Django admin site with the Unfold theme.

`admins/` has the list and the form of each table, and `pages/` has the pages that belong to no single table.
"""
