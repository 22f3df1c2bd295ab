"""Each module here compares one section of a policy file with the database, and exports that section."""
