"""Todo."""

from django.db import models
from django.utils.timezone import now


class Alert(models.Model):
    """A condition that has started and not yet ended."""

    condition = models.CharField(max_length=16)
    about = models.CharField(max_length=200, blank=True)
    since = models.DateTimeField(default=now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["condition", "about"], name="one_alert")]
