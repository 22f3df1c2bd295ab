"""This module stores hosts' subscriptions to resources."""

from django.db import models

from mcpcenter.models.tokens import Token


class Subscription(models.Model):
    """This holds the URIs of the resources that one session of a host watches."""

    session = models.CharField(primary_key=True, max_length=32)
    token = models.ForeignKey(Token, models.CASCADE, related_name="+")
    uris = models.TextField()
    changed_at = models.DateTimeField(auto_now=True)
