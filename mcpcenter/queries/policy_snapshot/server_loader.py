"""This module loads the servers of a snapshot, with their tools and the rules and limits that apply to each tool."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from math import inf
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.db import DatabaseError
from django.db.models import Model, Q, QuerySet

from mcpcenter import models
from mcpcenter.models.servers import ServerAuth
from mcpcenter.policy import snapshot as policy
from mcpcenter.policy.limits import PERIOD_SECONDS, CountedFor, Limit
from mcpcenter.policy.masks.masker import TOKEN_ONLY_MASKER, Masker
from mcpcenter.policy.rules.argument_paths import parse_argument_path
from mcpcenter.policy.rules.registry import RULE_KINDS, build_check
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.tools.name_matching import ToolNameMatcher
from mcpcenter.policy.tools.review_state import compute_tool_state
from mcpcenter.policy.types import Grade, ToolKind, ToolState
from mcpcenter.queries.servers.endpoints import build_endpoint, build_result_masker, select_secret_values
from mcpcenter.upstream.endpoint import Endpoint, Transport

M = TypeVar("M", bound=Model)
_definitions_in_use: WeakValueDictionary[str, Definition] = WeakValueDictionary()
NO_DEFINITION = Definition({})
TOOL_COLUMNS = (
    "pk",
    "server_id",
    "kind",
    "name",
    "exposed_name",
    "grade",
    "reviewed",
    "seen",
    *models.Tool.editable_fields,
)
MAX_ERROR_LENGTH = 300

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class LoadedServer:
    """This is a server's row, with all that is built from it for calls: its tools, endpoint and result masker."""

    row: models.Server
    tools: policy.ServerTools
    personal_secret_names: set[str]
    endpoint: Endpoint
    masker: Masker
    account_id: int | None  # The center's own OAuth account at the server.
    load_error: str = ""


def select_by_ids(model: type[M], field: str, ids: set[int] | None) -> QuerySet[M]:
    """Return the rows whose `field` is among the ids, or all rows if `ids` is None."""
    rows = model._default_manager.order_by("pk")
    return rows if ids is None else rows.filter(**{f"{field}__in": ids})


def load_servers(ids: set[int] | None, roles: Mapping[int, str], secrets: Mapping[str, str]) -> dict[int, LoadedServer]:
    """Load servers. One whose rows cannot be read is loaded as suspended, so that the others go on working."""
    rows = list(select_by_ids(models.Server, "pk", ids))
    if not rows:
        return {}
    tools = _group_by_server(select_by_ids(models.Tool, "server", ids).values_list(*TOOL_COLUMNS, named=True))
    rules = _group_by_server(select_by_ids(models.Rule, "server", ids))
    limits = _load_limits(ids, roles)
    all_tools = chain.from_iterable(tools.values())
    definitions = _load_definitions({key for tool in all_tools for key in (tool.reviewed, tool.seen) if key})
    accounts = dict(models.Account.objects.filter(member=None).values_list("server", "pk"))
    loaded = {}
    for row in rows:
        try:
            server = _build_server(row)
            own_rules = [(rule.build_tool_names("tools"), _build_rule(rule, roles)) for rule in rules[row.pk]]
            own_limits = limits[None] + limits[row.pk]
            server_tools = policy.ServerTools(
                [_build_tool(tool, row, server, definitions, own_rules, own_limits) for tool in tools[row.pk]]
            )
            endpoint = build_endpoint(row, select_secret_values(row, secrets, {}))
            masker = build_result_masker(row, secrets)
            loaded[row.pk] = LoadedServer(
                row, server_tools, row.personal_secret_names, endpoint, masker, accounts.get(row.pk)
            )
        except DatabaseError:
            raise
        except Exception as error:
            load_error = Masker(secrets.values()).mask_text(repr(error))[:MAX_ERROR_LENGTH]
            loaded[row.pk] = _build_suspended_server(row, tools[row.pk], load_error)
    return loaded


def _group_by_server(rows: Iterable[Any]) -> dict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.server_id].append(row)
    return grouped


def _build_suspended_server(row: models.Server, tools: list[Any], load_error: str) -> LoadedServer:
    """Return a stand-in for a server whose settings cannot be loaded, with all its tools suspended.

    The tools keep their names and grades, so that a caller is told the cause and not that there is no such tool.
    """
    logger.error('The server "%s" is suspended, because its settings cannot be loaded: %s', row.slug, load_error)
    server = policy.Server(row.slug, local=row.local, load_error=load_error)
    server_tools = policy.ServerTools(
        [
            policy.Tool(
                id=tool.pk,
                server=server,
                kind=ToolKind(tool.kind),
                name=tool.name,
                exposed_name=tool.exposed_name,
                grade=Grade(tool.grade) if tool.grade else None,
                state=ToolState.SUSPENDED,
                definition=NO_DEFINITION,
            )
            for tool in tools
            if tool.kind in list(ToolKind) and tool.grade in ("", *Grade)
        ]
    )
    return LoadedServer(
        row, server_tools, set(), Endpoint(row.slug, Transport.HTTP), TOKEN_ONLY_MASKER, None, load_error
    )


def _load_definitions(fingerprints: set[str]) -> dict[str, Definition]:
    """Return the definitions with these fingerprints.

    Definitions never change, so those that an older snapshot still uses are reused, with their compiled schemas.
    """
    known = {key: definition for key in fingerprints if (definition := _definitions_in_use.get(key))}
    for row in models.Definition.objects.in_bulk(fingerprints - known.keys()).values():
        known[row.pk] = _definitions_in_use[row.pk] = row.parsed
        row.parsed.fingerprint = row.pk
    return known


def _build_tool(
    stored: Any,
    row: models.Server,
    server: policy.Server,
    definitions: Mapping[str, Definition],
    rules: list[tuple[ToolNameMatcher, policy.Rule]],
    limits: list[tuple[ToolNameMatcher, Limit]],
) -> policy.Tool:
    reviewed = definitions.get(stored.reviewed)
    named = (row.slug, stored.name, stored.exposed_name)
    return policy.Tool(
        id=stored.pk,
        server=server,
        kind=ToolKind(stored.kind),
        name=stored.name,
        exposed_name=stored.exposed_name,
        grade=Grade(stored.grade) if stored.grade else None,
        state=compute_tool_state(bool(stored.grade), reviewed, definitions.get(stored.seen)),
        definition=reviewed or NO_DEFINITION,
        rules=[rule for names, rule in rules if stored.kind == ToolKind.TOOL and names.covers(*named)],
        limits=[limit for names, limit in limits if not names or names.covers(*named)],
        description=stored.description,
        max_result_chars=row.max_result_chars if stored.max_result_chars is None else stored.max_result_chars,
        run_when_approved=stored.run_when_approved and not row.local,
        secret_arguments=tuple(map(parse_argument_path, stored.secret_arguments)),
    )


def _build_server(row: models.Server) -> policy.Server:
    max_images = inf if row.max_images is None else row.max_images
    max_image_kib = inf if row.max_image_kib is None else row.max_image_kib
    required = _list_required_credential_names(row)
    return policy.Server(
        row.slug, row.enabled, row.local, row.address, max_images, max_image_kib, row.keep_results_minutes, required
    )


def _list_required_credential_names(row: models.Server) -> frozenset[str]:
    """Return the names of the credentials that a member must have given before they can call the server."""
    if row.auth == ServerAuth.OAUTH:
        return frozenset([format_account_key(row.pk)])
    return frozenset(row.personal_secret_names if row.auth else ())


def format_account_key(server_id: int) -> str:
    """Return the credential name of an OAuth account at a server. It has a space, so no secret can have it."""
    return f"account {server_id}"


def _build_rule(row: models.Rule, roles: Mapping[int, str]) -> policy.Rule:
    return policy.Rule(
        id=row.pk,
        argument=row.argument,
        steps=parse_argument_path(row.argument),
        check=build_check(row.kind, row.settings),
        role=roles.get(row.role_id or 0),
        if_present=row.if_present,
        approvals=row.approvals if row.otherwise == models.Rule.Otherwise.HOLD else None,
        is_slow=RULE_KINDS[row.kind].is_slow,
    )


def _load_limits(
    ids: set[int] | None, roles: Mapping[int, str]
) -> Mapping[int | None, list[tuple[ToolNameMatcher, Limit]]]:
    """Return the limits by server id, each with the tools that it names. Those for all servers are under None."""
    by_server: dict[int | None, list[tuple[ToolNameMatcher, Limit]]] = defaultdict(list)
    for row in models.Limit.objects.filter(Q() if ids is None else Q(server__in=ids) | Q(server=None)):
        amount = row.calls or row.result_tokens or 0
        seconds = PERIOD_SECONDS[row.per if row.calls else "day"]
        limit = Limit(
            row.pk, roles.get(row.role_id or 0), CountedFor(row.each), amount, seconds, is_budget=not row.calls
        )
        by_server[row.server_id].append((row.build_tool_names("tools"), limit))
    return by_server
