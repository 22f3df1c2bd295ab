"""The program for members' machines. It imports only `hosts` and the standard library."""
