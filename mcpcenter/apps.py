from django.apps import AppConfig


class CenterConfig(AppConfig):
    name = "mcpcenter"
    verbose_name = "MCP Center"
