"""This package reads the center's state for every interface, and decides who may see or do what. It changes nothing."""
