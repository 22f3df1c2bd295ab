"""These actions change users, their tokens, and the ways in which they and their hosts sign in."""
