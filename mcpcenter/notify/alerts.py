"""This module queues an alert once when a condition starts and once when it ends. It queues checkpoints too."""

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

MIN_CALLS_TO_JUDGE = 20
MIN_SUCCESS_PERCENT = 99
REFUSAL_BURST = 100
Condition = tuple[str, str]  # Its name, and what it is about.


def _find_conditions() -> Iterator[Condition]:
    """Yield every condition that holds now and calls for an alert."""
    stats = sum_recent_stats()
    enabled_servers = Server.objects.filter(enabled=True)
    servers: list[Any] = list(annotate_status(enabled_servers))
    for server in servers:
        if is_down(server.last_cause) and not server.local:
            yield get_outage_condition(server), server.slug
        recent = stats.get(server.slug)
        if recent and recent.rated_calls >= MIN_CALLS_TO_JUDGE:
            if (recent.success or 0) < MIN_SUCCESS_PERCENT:
                yield "failing", server.slug
            if (recent.p95_ms or 0) > server.p95_limit_ms:
                yield "slow", server.slug
    for server_name, member_name in iter_refused_credentials(enabled_servers):
        yield "credential", f"{server_name} {member_name}"
    for result in select_failing_results():
        yield "check", result.name
    if "" in stats and stats[""].refused >= REFUSAL_BURST:
        yield "refusals", ""
    for budget in Limit.objects.exclude(result_tokens=None).select_related("role", "server"):
        spent = Usage.objects.filter(
            counter__startswith=CounterKey.format_limit_prefix(budget.pk), until__gt=time.time()
        )
        if spent.filter(amount__gte=budget.result_tokens).exists():
            yield "budget", str(budget)[:200]
    verification = Verification.objects.last()
    if verification and verification.fault:
        yield "tampering", ""


def update_alerts() -> None:
    """Bring the stored alerts in line with the conditions that hold, and queue a delivery for each change."""
    current = set(_find_conditions())
    if current == set(Alert.objects.values_list("condition", "about")):
        return
    with log_transaction():  # No channel may be deleted before its delivery is stored.
        channels = list(Channel.objects.filter(alerts=True))
        announced = set(Alert.objects.values_list("condition", "about"))
        for condition, about in sorted(current ^ announced):
            alert, has_started = Alert.objects.get_or_create(condition=condition, about=about)
            if not has_started:
                alert.delete()
            data = {"condition": condition, "about": about, "state": "started" if has_started else "ended"}
            for channel in channels:
                Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.ALERT, data=data)


def queue_checkpoint() -> None:
    """Queue a checkpoint of the log for the channels that take them, unless the log has not grown since the last."""
    checkpoint = checkpoints.sign_head()
    if checkpoint.seq == Progress.get_position("sent"):
        return
    channels = list(Channel.objects.filter(checkpoints=True))
    if not channels:
        return
    Progress.objects.update_or_create(name="sent", defaults={"seq": checkpoint.seq})
    data = msgspec.to_builtins(checkpoint)
    for channel in channels:
        Delivery.objects.create(channel=channel, occasion=Delivery.Occasion.CHECKPOINT, data=data)
