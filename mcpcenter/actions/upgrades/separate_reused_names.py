"""Separate today's servers and roles from deleted ones, which release 0.1 left attached to their names."""

from collections import defaultdict

import msgspec
from django.db.models import Max

from audit.log import recording
from audit.models import Event
from mcpcenter.actions import references
from mcpcenter.models import Call, Channel, CheckResult, Progress, Provider, Role, Server, Session, Skill, Tally, Token
from mcpcenter.models.insight import DAY, SPANS
from mcpcenter.policy.figures import Figures, of_call
from mcpcenter.queries import recorded
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.figures import start_of
from mcpcenter.queries.history import ReusedName, reused_names
from mcpcenter.queries.skills import on_servers


def run() -> None:
    with recording():
        references.detach_server_names(_missing_servers(), by=CENTER)
        references.detach_role_names(_missing_roles(), by=CENTER)
    for name in reused_names(Server.objects.all()):
        with recording():
            CheckResult.objects.filter(of__skill__in=on_servers([name.slug]), at__lt=name.added_at).delete()
            _recount_figures(name)


def _missing_servers() -> set[str]:
    named = {slug for slugs in Token.objects.values_list("servers", flat=True) for slug in slugs}
    named.update(*(skill.servers for skill in Skill.objects.all()))
    return _unmarked(named) - set(Server.objects.values_list("slug", flat=True))


def _missing_roles() -> set[str]:
    lists = [*Token.objects.values_list("roles", flat=True), *Channel.objects.values_list("roles", flat=True)]
    named = {name for names in lists for name in names}
    named.update(*(provider.roles_of(provider.groups) for provider in Provider.objects.all()))
    return _unmarked(named) - set(Role.objects.values_list("name", flat=True))


def _unmarked(names: set[str]) -> set[str]:
    return {name for name in names if not name.endswith(references.DELETED)}


def _recount_figures(name: ReusedName) -> None:
    """Replace the figures up to the day of the deleted server's last event by those of today's server alone."""
    last_at = Event.objects.filter(name.former_events).aggregate(last=Max("at"))["last"]
    end = start_of(last_at.timestamp(), DAY) + DAY
    Tally.objects.filter(server=name.slug, start__lt=end).delete()
    counted = Call.objects.filter(server=name.slug, seq__range=(name.added_seq, Progress.of("figures")))
    bodies = counted.exclude(name.former_events).order_by("seq").values_list("body", flat=True)
    sums = defaultdict[tuple[int, int, str, str], Figures](Figures)
    used: set[tuple[str, str]] = set()
    for call in map(recorded.decode, bodies.iterator()):
        if call.at.timestamp() >= end:
            break
        session = Session.key_of(call.actor_id, call.token_id, call.session)
        for tool in {"", call.tool or ""}:
            figures = of_call(call.outcome, call.cause, call.duration_ms, call.result_tokens, call.repeats or 1)
            figures.sessions = int((session, tool) not in used)
            used.add((session, tool))
            for span in SPANS[1:] if tool else SPANS:
                sums[span, start_of(call.at.timestamp(), span), name.slug, tool].add(figures)
    for (span, start, server, tool), figures in sums.items():
        key, text = Tally.key(span, start, server, tool), msgspec.json.encode(figures).decode()
        Tally.objects.create(id=key, span=span, start=start, server=server, tool=tool, figures=text)
