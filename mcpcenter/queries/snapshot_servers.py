"""Loading the servers of a snapshot, with their tools and the rules and limits that concern each."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import TypeVar
from weakref import WeakValueDictionary

from django.db.models import Model, Q, QuerySet

from mcpcenter import models
from mcpcenter.models.servers import Auth
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.definition import Definition, state_of
from mcpcenter.policy.limits import PERIODS, Each, Limit
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.arguments import parse_steps
from mcpcenter.policy.rules.kinds import KINDS, make_check
from mcpcenter.policy.words import Grade, Kind
from mcpcenter.queries.endpoints import endpoint_of, result_masker_of, values_for
from mcpcenter.upstream.endpoint import Endpoint

T = TypeVar("T")
M = TypeVar("M", bound=Model)
_in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()
ByServer = Mapping[int | None, list[tuple[Patterns, T]]]
NO_DEFINITION = Definition({})
COLUMNS = ("pk", "server", "kind", "name", "exposed_name", "grade", "reviewed", "seen", *models.Tool.settable)


@dataclass(frozen=True, slots=True)
class Loaded:
    row: models.Server
    shelf: policy.Shelf
    own_names: set[str]
    endpoint: Endpoint
    masker: Masker
    account_id: int | None  # The center's own.


def among(model: type[M], field: str, ids: set[int] | None) -> QuerySet[M]:
    return model._default_manager.order_by("pk").filter(**{} if ids is None else {f"{field}__in": ids})


def load_servers(ids: set[int] | None, roles: Mapping[int, str], secrets: Mapping[str, str]) -> dict[int, Loaded]:
    if not (rows := list(among(models.Server, "pk", ids))):
        return {}
    tools = _tools(rows, ids, roles)
    accounts = dict(models.Account.objects.filter(member=None).values_list("server", "pk"))
    return {
        row.pk: Loaded(
            row=row,
            shelf=policy.Shelf(tools[row.pk]),
            own_names=row.own_names,
            endpoint=endpoint_of(row, values_for(row, secrets, {})),
            masker=result_masker_of(row, secrets),
            account_id=accounts.get(row.pk),
        )
        for row in rows
    }


def _definitions(wanted: set[str]) -> dict[str, Definition]:
    """Definitions never change, so those that are in use are kept, with their compiled schemas."""
    known = {key: definition for key in wanted if (definition := _in_use.get(key))}
    for row in models.Definition.objects.in_bulk(wanted - known.keys()).values():
        known[row.pk] = _in_use[row.pk] = row.parsed
        row.parsed.fingerprint = row.pk
    return known


def _tools(rows: list[models.Server], ids: set[int] | None, roles: Mapping[int, str]) -> dict[int, list[policy.Tool]]:
    servers = {row.pk: (_server(row), row.max_result_chars) for row in rows}
    rules, limits = _rules(ids, roles), _limits(ids, roles)
    tools = defaultdict[int, list[policy.Tool]](list)
    stored = list(among(models.Tool, "server", ids).values_list(*COLUMNS))
    definitions = _definitions({key for row in stored for key in row[6:8] if key})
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
        tools[server].append(tool)
    return tools


def _server(row: models.Server) -> policy.Server:
    images, kib = (inf if cap is None else cap for cap in (row.max_images, row.max_image_kib))
    needs = frozenset([account_at(row.pk)] if row.auth == Auth.OAUTH else row.own_names if row.auth else ())
    return policy.Server(row.slug, row.enabled, row.local, row.address, images, kib, row.keep_results_minutes, needs)


def account_at(server_id: int) -> str:
    """As the name of a credential. No secret's name has a space."""
    return f"account {server_id}"


def _rules(ids: set[int] | None, roles: Mapping[int, str]) -> ByServer[policy.Rule]:
    by_server: dict[int | None, list[tuple[Patterns, policy.Rule]]] = defaultdict(list)
    for row in among(models.Rule, "server", ids):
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


def _limits(ids: set[int] | None, roles: Mapping[int, str]) -> ByServer[Limit]:
    by_server: dict[int | None, list[tuple[Patterns, Limit]]] = defaultdict(list)
    for row in models.Limit.objects.filter(Q() if ids is None else Q(server__in=ids) | Q(server=None)):
        most, seconds = (row.calls, PERIODS[row.per]) if row.calls else (row.result_tokens or 0, PERIODS["day"])
        limit = Limit(row.pk, roles.get(row.role_id or 0), Each(row.each), most, seconds, is_budget=not row.calls)
        by_server[row.server_id].append((Patterns(row.tools), limit))
    return by_server
