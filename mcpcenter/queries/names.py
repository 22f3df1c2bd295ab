"""Finding a tool by either of its names, and the rows whose names have no effect."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.models import Approver, Grant, Limit, Recorded, Role, Rule, Token, User
from mcpcenter.models.naming import Flag, NamesTools, load_directory
from mcpcenter.policy.decide import usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.tool_names import Directory
from mcpcenter.policy.words import Kind
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import visible
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.servers import awaits_grade, misplaced_grades, with_tools

Flagged = list[tuple[Recorded, Flag]]


def find_by_either_name(policy: snapshot.Snapshot, name: str, known: Iterable[Tool]) -> Tool | None:
    """Return the tool with this name for hosts, or else the one among `known` that has it as its own name."""
    if tool := policy.find(Kind.TOOL, name):
        return tool
    found = [tool for tool in known if tool.kind is Kind.TOOL and tool.name == name]
    if len(found) > 1:
        told = {"name": name, "names": ", ".join(sorted(tool.exposed_name for tool in found))}
        raise ValidationError({"tool": _('Several tools are named "%(name)s". Write one of: %(names)s.') % told})
    return found[0] if found else None


def usable_tool_ids(member_id: int) -> list[int]:
    return [tool.id for tool, _decision in usable_tools(snapshot.current(), Caller(member_id), snapshot.facts())]


def _naming(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Leave out the rows that name nothing, which most do."""
    return rows.exclude(**{field: [] for field in rows.model.name_fields}).order_by("pk")


def _grants(**holder: Any) -> QuerySet[Grant]:
    lasting = Grant.objects.filter(Q(expires_at=None) | Q(expires_at__gt=now()), **holder)
    return _naming(lasting).select_related("role", "member", "server")


def _approvers(**holder: Any) -> QuerySet[Approver]:
    return _naming(Approver.objects.filter(**holder)).select_related("role", "server")


def _live_tokens() -> QuerySet[Token]:
    return _naming(Token.objects.filter(revoked_at=None, expires_at__gt=now()))


def rows_with_names() -> Iterator[NamesTools]:
    """Yield every row in force that names a tool."""
    yield from _grants()
    yield from _approvers()
    yield from with_tools(Rule.objects.all())
    yield from _naming(Limit.objects.select_related("role", "server"))
    yield from _naming(Role.objects.all())
    yield from _live_tokens()


def flagged(rows: Iterable[NamesTools], directory: Directory | None = None) -> Flagged:
    """Return each flag with its row. Those that wait for an administrator come first."""
    directory = directory or load_directory()
    found: Flagged = [(row, flag) for row in rows for flag in row.flags(directory)]
    return sorted(found, key=lambda pair: not pair[1].can_be_confirmed)


def flagged_grades(tools: QuerySet[models.Tool]) -> Flagged:
    """Return a flag for each grade among these tools that is stored under another tool's name for hosts."""
    found: Flagged = []
    for placeholder, tool in misplaced_grades(tools):
        if awaits_grade(tool):
            text = _(
                'The grade under "%(name)s" has no effect until an administrator confirms it. '
                'It would then grade "%(own)s" as %(grade)s.'
            )
        else:
            text = _('The grade under "%(name)s" has no effect, because "%(own)s" was reviewed. Delete this entry.')
        told = {"name": placeholder.name, "own": tool.name, "grade": placeholder.get_grade_display()}
        found.append((placeholder, Flag(text % told, can_be_confirmed=awaits_grade(tool))))
    return found


def flagged_for(actor: Actor) -> Flagged:
    """Return the flags that belong on the actor's home page."""
    if actor.sees_all:
        return flagged_grades(models.Tool.objects.all()) + flagged(rows_with_names())
    owned_tools = models.Tool.objects.filter(server__owner=actor.member)
    owned = load_directory(owned_tools, with_skills=False)
    tokens = _live_tokens().filter(member=actor.member)
    of_tokens = [pair for token in tokens for pair in flags_on_page(token, actor)]
    return flagged_grades(owned_tools) + flagged(with_tools(visible(actor, Rule)), owned) + of_tokens


def flags_on_page(row: object, actor: Actor) -> Flagged:
    """Return the flags of a row and of the rows that belong to it. They tell of tools that a member may not know."""
    if isinstance(row, Token | Limit) and not row.named_fields:
        return []
    if isinstance(row, Token) and not actor.sees_all:
        row.usable_tools = usable_tool_ids(row.member_id)
        return flagged([row], row.own_directory())
    if isinstance(row, Rule):  # Whoever sees a rule sees its server's tools.
        return flagged([row], row.own_directory())
    if not actor.sees_all:
        return []
    if isinstance(row, models.Tool):
        return flagged_grades(models.Tool.objects.filter(pk=row.pk))
    if isinstance(row, Role):
        return flagged([row, *_grants(role=row), *_approvers(role=row)])
    if isinstance(row, User):
        return flagged(_grants(member=row))
    return flagged([row]) if isinstance(row, NamesTools) else []
