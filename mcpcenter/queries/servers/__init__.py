"""This package reads the state of registered servers, and builds the settings with which they are reached."""
