"""This module stores the results of verifying the audit log."""

from django.db import models
from django.utils.timezone import now


class Verification(models.Model):
    """This is the result of one verification of the audit log. Its `fault` is empty if the log was intact."""

    at = models.DateTimeField(default=now)
    events = models.BigIntegerField()
    fault = models.TextField(blank=True)
    is_scheduled = models.BooleanField(default=False)
