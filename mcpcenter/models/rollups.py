"""This module stores what is derived from the audit log: statistics, sessions and the search index.

None of it is part of the record.
"""

from datetime import UTC, datetime

from django.db import models
from django.utils.translation import gettext_lazy as _

FIVE_MINUTES_SECONDS = 300
HOUR_SECONDS = 3600
DAY_SECONDS = 86_400
TALLY_SPANS = (FIVE_MINUTES_SECONDS, HOUR_SECONDS, DAY_SECONDS)


class Progress(models.Model):
    """This holds the number of the last event that a background job has processed, under the job's name."""

    name = models.CharField(primary_key=True, max_length=16)
    seq = models.BigIntegerField(default=0)

    @classmethod
    def get_position(cls, name: str) -> int:
        return cls.objects.filter(name=name).values_list("seq", flat=True).first() or 0


class Tally(models.Model):
    """A tally has one period's statistics: of a tool, of a server if `tool` is empty, or of the center if both are."""

    id = models.TextField(primary_key=True)
    span = models.IntegerField()
    start = models.BigIntegerField()
    server = models.TextField()
    tool = models.TextField()
    figures = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["span", "server", "start"]), models.Index(fields=["span", "tool", "start"])]

    @staticmethod
    def build_key(span: int, start: int, server: str, tool: str) -> str:
        return f"{span} {start} {server} {tool}"


class Session(models.Model):
    """This is a host's session or, for a host that has none, a token's calls until it falls idle."""

    id = models.BigIntegerField(primary_key=True)  # The number of the first event that was taken into it.
    key = models.TextField()
    actor = models.TextField(_("member"))
    actor_id = models.BigIntegerField(db_index=True)
    token_id = models.BigIntegerField(null=True)
    session = models.TextField(null=True)
    host = models.TextField(_("host"))
    began = models.FloatField()
    ended = models.FloatField()
    last = models.BigIntegerField()
    # The places in the log at which its first and its last call were made. A slow call ends far from its place.
    first_place = models.BigIntegerField(default=0, db_index=True)
    last_place = models.BigIntegerField(default=0)
    calls = models.BigIntegerField(_("calls"))
    tokens = models.BigIntegerField(_("result tokens"))
    scopes = models.TextField()  # The servers and tools that it has used, as JSON.

    class Meta:
        verbose_name = _("session")
        verbose_name_plural = _("sessions")
        indexes = [models.Index(fields=["key", "id"])]

    def __str__(self) -> str:
        return f"{self.actor} · {self.host}"

    @staticmethod
    def build_key(actor_id: int | None, token_id: int | None, session: str | None) -> str:
        return f"{actor_id} {token_id} {session}"

    @property
    def began_at(self) -> datetime:
        return datetime.fromtimestamp(self.began, UTC)


class Block(models.Model):
    """A block is a range of the log, with a Bloom filter of the terms in its calls, so that a search can skip it."""

    last = models.BigIntegerField(primary_key=True)
    first = models.BigIntegerField()
    first_place = models.BigIntegerField(default=0)  # No call that ends in it was made before this event.
    earliest = models.FloatField()  # With `latest`, the times between which its calls were made.
    latest = models.FloatField()
    hash = models.TextField()  # Of its last event.
    bits = models.BinaryField()
