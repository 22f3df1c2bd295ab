"""This module holds what the background worker reports about itself and its jobs."""

from django.db import models


class JobStatus(models.Model):
    """A row says when a background job last started and failed.

    The row named `WORKER` is about the worker itself: it "starts" at each heartbeat, and fails when it is replaced.
    """

    WORKER = "worker"

    name = models.CharField(primary_key=True, max_length=64)
    started_at = models.DateTimeField(null=True)
    failed_at = models.DateTimeField(null=True)
    failures = models.BigIntegerField(default=0)
