"""Todo."""

from django.db import models
from django.utils.timezone import now


class Verification(models.Model):
    at = models.DateTimeField(default=now)
    events = models.BigIntegerField()
    fault = models.TextField(blank=True)
    is_scheduled = models.BooleanField(default=False)
