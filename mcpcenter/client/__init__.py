"""Implements the program for members' machines.

It is shipped as a zip of this folder, `hosts/` and tomlkit, without sub-folders, and imports nothing else.
"""
