"""These tests drive the console in Chromium. The folder is a package so that they can share one browser."""
