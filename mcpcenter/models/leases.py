"""Todo."""

from django.db import models


class Lease(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    expires_at = models.DateTimeField()
    floor = models.BigIntegerField()  # No call of this lease that started before this event is still open.
