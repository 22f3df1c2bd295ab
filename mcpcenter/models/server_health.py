"""This module stores the results of servers' health checks, and their current activity."""

from django.db import models

from mcpcenter.models.servers import Server
from mcpcenter.upstream.diagnosis_steps import is_down


class Health(models.Model):
    """This is the result of one health check of a server."""

    server = models.ForeignKey(Server, models.CASCADE, related_name="checks")
    at = models.DateTimeField(auto_now_add=True)
    cause = models.CharField(max_length=32, blank=True)  # Empty when all was well.
    step = models.CharField(max_length=32, blank=True)
    detail = models.TextField(blank=True)

    @property
    def is_down(self) -> bool:
        return is_down(self.cause)


class Activity(models.Model):
    """This is what a running center last reported of its connections to a server."""

    server = models.OneToOneField(Server, models.CASCADE, primary_key=True, related_name="activity")
    sessions = models.PositiveIntegerField()
    output = models.TextField(blank=True)
