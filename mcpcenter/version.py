"""This module holds the version, which the build also reads."""

VERSION = "0.1.0.dev0"
