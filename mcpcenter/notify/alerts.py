"""Telling the channels once when a condition starts, and once when it ends. Checkpoints go out here too."""

import time
from collections.abc import Iterator
from typing import Any

import msgspec

from audit import checkpoints
from audit.log import recording
from mcpcenter.models import Alert, Channel, Delivery, Limit, Progress, Server, Usage, Verification
from mcpcenter.queries.checks import failing
from mcpcenter.queries.credentials import refused
from mcpcenter.queries.figures import lately
from mcpcenter.queries.servers import trouble_of, with_status
from mcpcenter.upstream.steps import is_down

FEWEST_CALLS, LEAST_SUCCESS, BURST = 20, 99, 100


def _conditions() -> Iterator[tuple[str, str]]:
    figures = lately()
    servers: list[Any] = list(with_status(Server.objects.filter(enabled=True)))
    for server in servers:
        if is_down(server.last_cause) and not server.local:
            yield trouble_of(server), server.slug
        if (recent := figures.get(server.slug)) and recent.judged >= FEWEST_CALLS:
            if (recent.success or 0) < LEAST_SUCCESS:
                yield "failing", server.slug
            if (recent.p95_ms or 0) > server.p95_limit_ms:
                yield "slow", server.slug
    yield from (("credential", f"{server} {name}") for server, name in refused(Server.objects.filter(enabled=True)))
    yield from (("check", result.name) for result in failing())
    if "" in figures and figures[""].refused >= BURST:
        yield "refusals", ""
    for budget in Limit.objects.exclude(result_tokens=None).select_related("role", "server"):
        spent = Usage.objects.filter(counter__startswith=f"{budget.pk}:", until__gt=time.time())
        if spent.filter(amount__gte=budget.result_tokens).exists():
            yield "budget", str(budget)[:200]
    if (last := Verification.objects.last()) and last.fault:
        yield "tampering", ""


def check() -> None:
    holding = set(_conditions())
    if holding == set(Alert.objects.values_list("condition", "about")):
        return
    with recording():
        told = set(Alert.objects.values_list("condition", "about"))
        for condition, about in sorted(holding ^ told):
            alert, has_started = Alert.objects.get_or_create(condition=condition, about=about)
            if not has_started:
                alert.delete()
            data = {"condition": condition, "about": about, "state": "started" if has_started else "ended"}
            for channel in Channel.objects.filter(alerts=True):
                Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.ALERT, data=data)


def send_checkpoint() -> None:
    checkpoint = checkpoints.of_head()
    if channels := list(Channel.objects.filter(checkpoints=True)) if checkpoint.seq != Progress.of("sent") else ():
        Progress.objects.update_or_create(name="sent", defaults={"seq": checkpoint.seq})
        for channel in channels:
            data = msgspec.to_builtins(checkpoint)
            Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.CHECKPOINT, data=data)
