"""This module stores the full results of calls, for servers that are set to keep them."""

from django.db import models
from django.utils.timezone import now


class KeptResult(models.Model):
    """This is a call's full result, kept encrypted for a while so that its server's owner and auditors can read it."""

    started = models.BigIntegerField(primary_key=True)  # The number of its call's first event.
    sealed = models.BinaryField()
    expires_at = models.DateTimeField(db_index=True)

    @classmethod
    def select_unexpired(cls, started: int | None) -> models.QuerySet["KeptResult"]:
        return cls.objects.filter(started=started or 0, expires_at__gt=now())
