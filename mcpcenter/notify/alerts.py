"""Telling the channels once when a condition starts, and once when it ends. Checkpoints go out here too."""

import time
from collections.abc import Iterator
from typing import Any

import msgspec

from audit import checkpoints
from audit.log import log_transaction
from mcpcenter.models import Alert, Channel, Delivery, Limit, Progress, Server, Usage, Verification
from mcpcenter.policy.limits import CounterKey
from mcpcenter.queries.audit_log.call_stats import sum_recent_stats
from mcpcenter.queries.checks import select_failing_results
from mcpcenter.queries.credentials.member_credentials import iter_refused_credentials
from mcpcenter.queries.servers.status import annotate_status, get_outage_condition
from mcpcenter.upstream.diagnosis_steps import is_down

FEWEST_CALLS, LEAST_SUCCESS, BURST = 20, 99, 100


def _conditions() -> Iterator[tuple[str, str]]:
    figures = sum_recent_stats()
    servers: list[Any] = list(annotate_status(Server.objects.filter(enabled=True)))
    for server in servers:
        if is_down(server.last_cause) and not server.local:
            yield get_outage_condition(server), server.slug
        if (recent := figures.get(server.slug)) and recent.rated_calls >= FEWEST_CALLS:
            if (recent.success or 0) < LEAST_SUCCESS:
                yield "failing", server.slug
            if (recent.p95_ms or 0) > server.p95_limit_ms:
                yield "slow", server.slug
    yield from (
        ("credential", f"{server} {name}")
        for server, name in iter_refused_credentials(Server.objects.filter(enabled=True))
    )
    yield from (("check", result.name) for result in select_failing_results())
    if "" in figures and figures[""].refused >= BURST:
        yield "refusals", ""
    for budget in Limit.objects.exclude(result_tokens=None).select_related("role", "server"):
        spent = Usage.objects.filter(
            counter__startswith=CounterKey.format_limit_prefix(budget.pk), until__gt=time.time()
        )
        if spent.filter(amount__gte=budget.result_tokens).exists():
            yield "budget", str(budget)[:200]
    if (last := Verification.objects.last()) and last.fault:
        yield "tampering", ""


def update_alerts() -> None:
    holding = set(_conditions())
    if holding == set(Alert.objects.values_list("condition", "about")):
        return
    with log_transaction():
        told = set(Alert.objects.values_list("condition", "about"))
        for condition, about in sorted(holding ^ told):
            alert, has_started = Alert.objects.get_or_create(condition=condition, about=about)
            if not has_started:
                alert.delete()
            data = {"condition": condition, "about": about, "state": "started" if has_started else "ended"}
            for channel in Channel.objects.filter(alerts=True):
                Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.ALERT, data=data)


def queue_checkpoint() -> None:
    checkpoint = checkpoints.sign_head()
    if (
        channels := list(Channel.objects.filter(checkpoints=True))
        if checkpoint.seq != Progress.get_position("sent")
        else ()
    ):
        Progress.objects.update_or_create(name="sent", defaults={"seq": checkpoint.seq})
        for channel in channels:
            data = msgspec.to_builtins(checkpoint)
            Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.CHECKPOINT, data=data)
