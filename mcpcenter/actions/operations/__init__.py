"""These actions set up, back up, restore and move a whole installation."""
