"""This module stores the leases by which the processes that make calls show that they are alive."""

from django.db import models


class Lease(models.Model):
    """Each process that makes calls keeps renewing a lease. The open calls of one that lapses end as `unknown`."""

    id = models.CharField(primary_key=True, max_length=32)
    expires_at = models.DateTimeField()
    floor = models.BigIntegerField()  # No call of this lease that started before this event is still open.
