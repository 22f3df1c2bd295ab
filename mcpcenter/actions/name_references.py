"""This module keeps what refers to a deleted server or role by name from passing to the next one with that name."""

from collections.abc import Collection
from typing import Any

from audit.models import Event
from mcpcenter.actions.change_events import delete_rows, recorded_change
from mcpcenter.models import (
    AuditedModel,
    Channel,
    CheckResult,
    Credential,
    Progress,
    Provider,
    Server,
    Skill,
    Tally,
    Token,
    Tool,
)
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.tools.name_matching import format_exposed_prefix
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.skills import list_skill_ids_on_servers

DELETED_SUFFIX = " (deleted)"  # No server, role or tool has a name that ends with this.


def detach_server(server: Server, *, by: Actor) -> None:
    """Detach everything that names a server that is being deleted."""
    detach_server_names({server.slug}, by=by)
    _detach_tool_names(server, by)
    _delete_member_credentials(server, by)


def detach_server_names(slugs: Collection[str], *, by: Actor) -> None:
    """Take these servers out of tokens, and mark them as deleted in skills' steps."""
    for token in Token.objects.filter(revoked_at=None).exclude(servers=[]):
        _set_field(token, "servers", _remove_names(token.servers, slugs), by)
    for skill in Skill.objects.filter(pk__in=list_skill_ids_on_servers(slugs)):
        steps = [
            step | {"server": step["server"] + DELETED_SUFFIX} if step["server"] in slugs else step
            for step in skill.steps
        ]
        _set_field(skill, "steps", steps, by)
        CheckResult.objects.filter(of__skill=skill).delete()


def detach_role_names(names: Collection[str], *, by: Actor) -> None:
    """Take these roles out of tokens, channels and sign-in providers' group mappings."""
    tokens = Token.objects.filter(revoked_at=None).exclude(roles=[])
    rows: list[Token | Channel] = [*tokens, *Channel.objects.all()]
    for row in rows:
        _set_field(row, "roles", _remove_names(row.roles, names), by)
    for provider in Provider.objects.all():
        groups = {}
        for group, text in provider.groups.items():
            roles = provider.map_groups_to_roles([group])
            if roles.isdisjoint(names):
                groups[group] = text
            elif remaining := roles.difference(names):
                groups[group] = ", ".join(sorted(remaining))
        _set_field(provider, "groups", groups, by)


def clear_reused_name(server: Server, *, by: Actor) -> None:
    """Remove what an earlier server has left under the names that a new one uses."""
    # A rollup locks this row too. So it either ends before this, or sees the new server and removes what it stored.
    Progress.objects.select_for_update().get_or_create(name="figures")
    Tally.objects.filter(server=server.slug).delete()
    _delete_member_credentials(server, by)


def delete_stats_of_reused_names(after: int) -> None:
    """Delete the statistics that a rollup up to event `after` has stored under the name of a server added later."""
    added = Event.objects.filter(subject__isnull=False, seq__gt=after, kind="server.added")
    if slugs := list(added.values_list("server", flat=True)):
        Tally.objects.filter(server__in=slugs).delete()


def _detach_tool_names(server: Server, by: Actor) -> None:
    """Take `SERVER_tool` and `SERVER_*` out of tokens, unless they also match a tool of another server."""
    prefix = format_exposed_prefix(server.slug)
    tokens = list(Token.objects.filter(revoked_at=None).exclude(tools=[]))
    candidates = {name for token in tokens for name in token.tools if name.startswith(prefix)}
    if not candidates:
        return
    other_tools = Tool.objects.exclude(server=server).values_list("name", "exposed_name")
    other_names = [name for names in other_tools for name in names]
    patterns = {name: Patterns([name]) for name in candidates}
    unmatched = {name for name, pattern in patterns.items() if not any(other in pattern for other in other_names)}
    for token in tokens:
        _set_field(token, "tools", _remove_names(token.tools, unmatched), by)


def _delete_member_credentials(server: Server, by: Actor) -> None:
    """Delete members' own values for the secrets that only this server asks them for."""
    credentials = Credential.objects.filter(name__in=server.personal_secret_names)
    if credentials.exists():
        needed = {name for other in Server.objects.exclude(pk=server.pk) for name in other.personal_secret_names}
        delete_rows(credentials.exclude(name__in=needed).select_related("member"), by=by)


def _remove_names(names: list[str], removed: Collection[str]) -> list[str]:
    """Return the names that remain. An empty list would mean "all", so the last ones stay, marked as deleted."""
    remaining = [name for name in names if name not in removed]
    return remaining or [name.removesuffix(DELETED_SUFFIX) + DELETED_SUFFIX for name in names]


def _set_field(row: AuditedModel, field: str, value: Any, by: Actor) -> None:
    if getattr(row, field) != value:
        with recorded_change("changed", row, by=by):
            setattr(row, field, value)
