"""This module stores the alerts that are currently raised."""

from django.db import models
from django.utils.timezone import now


class Alert(models.Model):
    """An alert is a condition, such as a server being down, that has started and not yet ended."""

    condition = models.CharField(max_length=16)
    about = models.CharField(max_length=200, blank=True)
    since = models.DateTimeField(default=now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["condition", "about"], name="one_alert")]
