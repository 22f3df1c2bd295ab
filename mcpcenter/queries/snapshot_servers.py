"""Loading the servers of a snapshot, with their tools and the rules and limits that concern each."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.db import DatabaseError
from django.db.models import Model, Q, QuerySet

from mcpcenter import models
from mcpcenter.models.servers import Auth
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.definition import Definition, state_of
from mcpcenter.policy.limits import PERIODS, Each, Limit
from mcpcenter.policy.masking import NO_SECRETS, Masker
from mcpcenter.policy.rules.arguments import parse_steps
from mcpcenter.policy.rules.kinds import KINDS, make_check
from mcpcenter.policy.tool_names import ToolNames
from mcpcenter.policy.words import Grade, Kind, ToolState
from mcpcenter.queries.endpoints import endpoint_of, result_masker_of, values_for
from mcpcenter.upstream.endpoint import Endpoint, Transport

T = TypeVar("T")
M = TypeVar("M", bound=Model)
_in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()
ByServer = Mapping[int | None, list[tuple[ToolNames, T]]]
NO_DEFINITION = Definition({})
COLUMNS = ("pk", "server_id", "kind", "name", "exposed_name", "grade", "reviewed", "seen", *models.Tool.settable)
MAX_ERROR_LENGTH = 300

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Loaded:
    row: models.Server
    shelf: policy.Shelf
    own_names: set[str]
    endpoint: Endpoint
    masker: Masker
    account_id: int | None  # The center's own.
    load_error: str = ""


def among(model: type[M], field: str, ids: set[int] | None) -> QuerySet[M]:
    return model._default_manager.order_by("pk").filter(**{} if ids is None else {f"{field}__in": ids})


def load_servers(ids: set[int] | None, roles: Mapping[int, str], secrets: Mapping[str, str]) -> dict[int, Loaded]:
    """Load servers. One whose rows cannot be read is loaded as suspended, so that the others go on working."""
    if not (rows := list(among(models.Server, "pk", ids))):
        return {}
    tools = _by_server(among(models.Tool, "server", ids).values_list(*COLUMNS, named=True))
    rules = _by_server(among(models.Rule, "server", ids))
    limits = _limits(ids, roles)
    definitions = _definitions(
        {key for own in tools.values() for tool in own for key in (tool.reviewed, tool.seen) if key}
    )
    accounts = dict(models.Account.objects.filter(member=None).values_list("server", "pk"))
    loaded = {}
    for row in rows:
        try:
            server = _server(row)
            own_rules = [(rule.tool_names("tools"), _rule(rule, roles)) for rule in rules[row.pk]]
            own_limits = limits[None] + limits[row.pk]
            shelf = policy.Shelf(
                [_tool(tool, row, server, definitions, own_rules, own_limits) for tool in tools[row.pk]]
            )
            endpoint = endpoint_of(row, values_for(row, secrets, {}))
            masker = result_masker_of(row, secrets)
            loaded[row.pk] = Loaded(row, shelf, row.own_names, endpoint, masker, accounts.get(row.pk))
        except DatabaseError:
            raise
        except Exception as error:
            loaded[row.pk] = _suspended(
                row, tools[row.pk], Masker(secrets.values()).text(repr(error))[:MAX_ERROR_LENGTH]
            )
    return loaded


def _by_server(rows: Iterable[Any]) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.server_id].append(row)
    return grouped


def _suspended(row: models.Server, tools: list[Any], why: str) -> Loaded:
    """Its tools keep their names and grades, so that a caller is told the cause and not that there is no such tool."""
    logger.error('The server "%s" is suspended, because its settings cannot be loaded: %s', row.slug, why)
    server = policy.Server(row.slug, local=row.local, load_error=why)
    shelf = policy.Shelf(
        [
            policy.Tool(
                id=tool.pk,
                server=server,
                kind=Kind(tool.kind),
                name=tool.name,
                exposed_name=tool.exposed_name,
                grade=Grade(tool.grade) if tool.grade else None,
                state=ToolState.SUSPENDED,
                definition=NO_DEFINITION,
            )
            for tool in tools
            if tool.kind in list(Kind) and tool.grade in ("", *Grade)
        ]
    )
    return Loaded(row, shelf, set(), Endpoint(row.slug, Transport.HTTP), NO_SECRETS, None, why)


def _definitions(wanted: set[str]) -> dict[str, Definition]:
    """Definitions never change, so those that are in use are kept, with their compiled schemas."""
    known = {key: definition for key in wanted if (definition := _in_use.get(key))}
    for row in models.Definition.objects.in_bulk(wanted - known.keys()).values():
        known[row.pk] = _in_use[row.pk] = row.parsed
        row.parsed.fingerprint = row.pk
    return known


def _tool(
    stored: Any,
    row: models.Server,
    server: policy.Server,
    definitions: Mapping[str, Definition],
    rules: list[tuple[ToolNames, policy.Rule]],
    limits: list[tuple[ToolNames, Limit]],
) -> policy.Tool:
    reviewed = definitions.get(stored.reviewed)
    named = (row.slug, stored.name, stored.exposed_name)
    return policy.Tool(
        id=stored.pk,
        server=server,
        kind=Kind(stored.kind),
        name=stored.name,
        exposed_name=stored.exposed_name,
        grade=Grade(stored.grade) if stored.grade else None,
        state=state_of(bool(stored.grade), reviewed, definitions.get(stored.seen)),
        definition=reviewed or NO_DEFINITION,
        rules=[rule for names, rule in rules if stored.kind == Kind.TOOL and names.covers(*named)],
        limits=[limit for names, limit in limits if not names or names.covers(*named)],
        description=stored.description,
        max_result_chars=row.max_result_chars if stored.max_result_chars is None else stored.max_result_chars,
        run_when_approved=stored.run_when_approved and not row.local,
        secret_arguments=tuple(map(parse_steps, stored.secret_arguments)),
    )


def _server(row: models.Server) -> policy.Server:
    images, kib = (inf if cap is None else cap for cap in (row.max_images, row.max_image_kib))
    needs = frozenset([account_at(row.pk)] if row.auth == Auth.OAUTH else row.own_names if row.auth else ())
    return policy.Server(row.slug, row.enabled, row.local, row.address, images, kib, row.keep_results_minutes, needs)


def account_at(server_id: int) -> str:
    """As the name of a credential. No secret's name has a space."""
    return f"account {server_id}"


def _rule(row: models.Rule, roles: Mapping[int, str]) -> policy.Rule:
    return policy.Rule(
        id=row.pk,
        argument=row.argument,
        steps=parse_steps(row.argument),
        check=make_check(row.kind, row.settings),
        role=roles.get(row.role_id or 0),
        if_present=row.if_present,
        approvals=row.approvals if row.otherwise == models.Rule.Otherwise.HOLD else None,
        is_slow=KINDS[row.kind].is_slow,
    )


def _limits(ids: set[int] | None, roles: Mapping[int, str]) -> ByServer[Limit]:
    by_server: dict[int | None, list[tuple[ToolNames, Limit]]] = defaultdict(list)
    for row in models.Limit.objects.filter(Q() if ids is None else Q(server__in=ids) | Q(server=None)):
        most, seconds = (row.calls, PERIODS[row.per]) if row.calls else (row.result_tokens or 0, PERIODS["day"])
        limit = Limit(row.pk, roles.get(row.role_id or 0), Each(row.each), most, seconds, is_budget=not row.calls)
        by_server[row.server_id].append((row.tool_names("tools"), limit))
    return by_server
