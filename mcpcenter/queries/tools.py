"""Loading the tools of a snapshot, each with the rules and limits that concern it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import inf
from typing import TypeVar

from mcpcenter import models
from mcpcenter.models.servers import Auth
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.definition import Definition, state_of
from mcpcenter.policy.limits import PERIODS, Each, Limit
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.arguments import parse_steps
from mcpcenter.policy.rules.kinds import KINDS, make_check
from mcpcenter.policy.words import Grade, Kind

T = TypeVar("T")
ByServer = Mapping[int | None, list[tuple[Patterns, T]]]
NO_DEFINITION = Definition({})
COLUMNS = ("pk", "server", "kind", "name", "exposed_name", "grade", "reviewed", "seen", *models.Tool.settable)


def load_definitions(known: Mapping[str, Definition]) -> dict[str, Definition]:
    """Definitions never change, so those that are known are kept, with their compiled schemas."""
    wanted = {key for pair in models.Tool.objects.values_list("reviewed", "seen") for key in pair if key}
    new = models.Definition.objects.in_bulk(wanted - known.keys())
    return {key: known.get(key) or new[key].parsed for key in wanted}


def load_tools(
    rows: Sequence[models.Server], roles: Mapping[int, str], definitions: Mapping[str, Definition]
) -> list[policy.Tool]:
    servers = {row.pk: (_server(row), row.max_result_chars) for row in rows}
    rules, limits = _rules(roles), _limits(roles)
    tools = []
    stored = models.Tool.objects.order_by("pk").values_list(*COLUMNS)
    for pk, server, kind, name, exposed, grade, reviewed, seen, description, page, unattended in stored:
        accepted = definitions[reviewed] if reviewed else None
        tool = policy.Tool(
            id=pk,
            server=servers[server][0],
            kind=Kind(kind),
            name=name,
            exposed_name=exposed,
            grade=Grade(grade) if grade else None,
            state=state_of(bool(grade), accepted, definitions[seen] if seen else None),
            definition=accepted or NO_DEFINITION,
            rules=[rule for names, rule in rules[server] if kind == Kind.TOOL and name in names],
            limits=[limit for names, limit in limits[None] + limits[server] if not names or name in names],
            description=description,
            max_result_chars=servers[server][1] if page is None else page,
            run_when_approved=unattended and not servers[server][0].local,
        )
        tools.append(tool)
    return tools


def _server(row: models.Server) -> policy.Server:
    images, kib = (inf if cap is None else cap for cap in (row.max_images, row.max_image_kib))
    needs = frozenset([account_at(row.slug)] if row.auth == Auth.OAUTH else row.own_names if row.auth else ())
    return policy.Server(row.slug, row.enabled, row.local, row.address, images, kib, row.keep_results_minutes, needs)


def account_at(slug: str) -> str:
    """As the name of a credential. No secret's name has a space."""
    return f"account {slug}"


def _rules(roles: Mapping[int, str]) -> ByServer[policy.Rule]:
    by_server: dict[int | None, list[tuple[Patterns, policy.Rule]]] = defaultdict(list)
    for row in models.Rule.objects.order_by("pk"):
        rule = policy.Rule(
            id=row.pk,
            argument=row.argument,
            steps=parse_steps(row.argument),
            check=make_check(row.kind, row.settings),
            role=roles.get(row.role_id or 0),
            if_present=row.if_present,
            approvals=row.approvals if row.otherwise == models.Rule.Otherwise.HOLD else None,
            is_slow=KINDS[row.kind].is_slow,
        )
        by_server[row.server_id].append((Patterns(row.tools), rule))
    return by_server


def _limits(roles: Mapping[int, str]) -> ByServer[Limit]:
    by_server: dict[int | None, list[tuple[Patterns, Limit]]] = defaultdict(list)
    for row in models.Limit.objects.order_by("pk"):
        most, seconds = (row.calls, PERIODS[row.per]) if row.calls else (row.result_tokens or 0, PERIODS["day"])
        limit = Limit(row.pk, roles.get(row.role_id or 0), Each(row.each), most, seconds, is_budget=not row.calls)
        by_server[row.server_id].append((Patterns(row.tools), limit))
    return by_server
