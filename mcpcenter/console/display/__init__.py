"""This package holds the parts that many pages show, such as the sidebar, badges, charts and error messages."""
