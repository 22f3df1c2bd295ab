"""This module registers MCP Center as a Django app."""

from django.apps import AppConfig


class CenterConfig(AppConfig):
    """This class gives the app its name, and the title that the console shows."""

    name = "mcpcenter"
    verbose_name = "MCP Center"
