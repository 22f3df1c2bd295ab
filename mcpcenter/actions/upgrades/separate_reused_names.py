"""Separate today's servers and roles from deleted ones, which release 0.1 left attached to their names."""

from collections import defaultdict

import msgspec
from django.db.models import Max

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions import name_references
from mcpcenter.models import Call, Channel, CheckResult, Progress, Provider, Role, Server, Session, Skill, Tally, Token
from mcpcenter.models.rollups import DAY_SECONDS, TALLY_SPANS
from mcpcenter.policy.call_stats import CallStats, build_call_stats
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.call_stats import get_period_start
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.servers.reused_names import ReusedName, list_reused_names
from mcpcenter.queries.skills import list_skill_ids_on_servers


def run() -> None:
    with log_transaction():
        name_references.detach_server_names(_missing_servers(), by=CENTER_ACTOR)
        name_references.detach_role_names(_missing_roles(), by=CENTER_ACTOR)
    for name in list_reused_names(Server.objects.all()):
        with log_transaction():
            CheckResult.objects.filter(
                of__skill__in=list_skill_ids_on_servers([name.slug]), at__lt=name.added_at
            ).delete()
            _recount_figures(name)


def _missing_servers() -> set[str]:
    named = {slug for slugs in Token.objects.values_list("servers", flat=True) for slug in slugs}
    named.update(*(skill.servers for skill in Skill.objects.all()))
    return _unmarked(named) - set(Server.objects.values_list("slug", flat=True))


def _missing_roles() -> set[str]:
    lists = [*Token.objects.values_list("roles", flat=True), *Channel.objects.values_list("roles", flat=True)]
    named = {name for names in lists for name in names}
    named.update(*(provider.map_groups_to_roles(provider.groups) for provider in Provider.objects.all()))
    return _unmarked(named) - set(Role.objects.values_list("name", flat=True))


def _unmarked(names: set[str]) -> set[str]:
    return {name for name in names if not name.endswith(name_references.DELETED_SUFFIX)}


def _recount_figures(name: ReusedName) -> None:
    """Replace the figures up to the day of the deleted server's last event by those of today's server alone."""
    last_at = Event.objects.filter(name.deleted_server_events).aggregate(last=Max("at"))["last"]
    end = get_period_start(last_at.timestamp(), DAY_SECONDS) + DAY_SECONDS
    Tally.objects.filter(server=name.slug, start__lt=end).delete()
    counted = Call.objects.filter(server=name.slug, seq__range=(name.added_seq, Progress.get_position("figures")))
    bodies = counted.exclude(name.deleted_server_events).order_by("seq").values_list("body", flat=True)
    sums = defaultdict[tuple[int, int, str, str], CallStats](CallStats)
    used: set[tuple[str, str]] = set()
    for call in map(stored_calls.decode_call_record, bodies.iterator()):
        if call.at.timestamp() >= end:
            break
        session = Session.build_key(call.actor_id, call.token_id, call.session)
        for tool in {"", call.tool or ""}:
            figures = build_call_stats(
                call.outcome, call.cause, call.duration_ms, call.result_tokens, call.repeats or 1
            )
            figures.sessions = int((session, tool) not in used)
            used.add((session, tool))
            for span in TALLY_SPANS[1:] if tool else TALLY_SPANS:
                sums[span, get_period_start(call.at.timestamp(), span), name.slug, tool].add(figures)
    for (span, start, server, tool), figures in sums.items():
        key, text = Tally.build_key(span, start, server, tool), msgspec.json.encode(figures).decode()
        Tally.objects.create(id=key, span=span, start=start, server=server, tool=tool, figures=text)
