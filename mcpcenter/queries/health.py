"""A check's result, step by step."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import OuterRef, Subquery
from django.utils.timezone import now

from mcpcenter.models import Health, Server
from mcpcenter.queries.wording import STEPS, failure_text
from mcpcenter.upstream.failure import Cause
from mcpcenter.upstream.steps import Step, steps_for

CHECK_URL_EVERY = timedelta(minutes=1)
CHECK_PROCESS_EVERY = timedelta(minutes=10)  # Each check starts one.


@dataclass(frozen=True, slots=True)
class Tried:
    title: str
    problem: str = ""


def steps_of(health: Health) -> Iterator[Tried]:
    """Those that passed, and the first that did not."""
    for step in steps_for(health.server.url, sandbox=health.server.sandbox):
        if step == health.step:
            break
        yield Tried(str(STEPS[step]))
    if health.cause:
        yield Tried(str(STEPS[Step(health.step)]), failure_text(health.cause, health.detail))


def due_for_check() -> Iterator[Server]:
    last = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")[:1]
    latest = {"checked_at": Subquery(last.values("at")), "last_cause": Subquery(last.values("cause"))}
    servers: Iterable[Any] = Server.objects.filter(enabled=True, local=False).annotate(**latest)
    for server in servers:
        pause = CHECK_PROCESS_EVERY if server.command and server.first_discovered_at else CHECK_URL_EVERY
        if server.last_cause == Cause.INSTALLING or (server.first_discovered_at is None and not server.command):
            pause = timedelta(0)
        if server.checked_at is None or abs(now() - server.checked_at) >= pause:  # The clock may have been set back.
            yield server
