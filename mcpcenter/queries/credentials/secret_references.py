"""This module finds the rows that can refer to stored secrets."""

from mcpcenter.models import Channel, Provider, Server


def list_rows_using_secrets() -> list[Server | Channel | Provider]:
    """Return every row that can refer to a secret."""
    return [*Server.objects.all(), *Channel.objects.all(), *Provider.objects.all()]
