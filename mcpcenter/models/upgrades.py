"""This module stores the work that an upgrade still has to do after its migrations."""

from django.db import models


class PendingUpgrade(models.Model):
    """A migration adds one of these to have a step in `actions/upgrades/` run once."""

    name = models.CharField(primary_key=True, max_length=64)
