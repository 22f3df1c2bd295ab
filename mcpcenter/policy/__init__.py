"""This package makes every policy decision, as pure functions of a snapshot. It needs neither Django nor a database."""
