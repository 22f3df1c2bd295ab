"""This module collects the warnings about tool names that have no effect, in grants, rules, tokens and other rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from django.db.models import Q, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter import models
from mcpcenter.models import Approver, AuditedModel, Grant, Limit, Role, Rule, Token, User
from mcpcenter.models.name_errors import NameFlag
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.models.tool_name_checks import ToolNamingModel
from mcpcenter.policy.tools.name_matching import ToolDirectory
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import list_usable_tool_ids, select_visible
from mcpcenter.queries.policy.prefetching import prefetch_rule_tools
from mcpcenter.queries.servers.tool_review import is_awaiting_grade, list_misplaced_grades

FlaggedRows = list[tuple[AuditedModel, NameFlag]]


def _exclude_rows_without_names(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Leave out the rows that name nothing, which most do."""
    return rows.exclude(**{field: [] for field in rows.model.name_fields}).order_by("pk")


def _select_grants(**filters: Any) -> QuerySet[Grant]:
    unexpired = Grant.objects.filter(Q(expires_at=None) | Q(expires_at__gt=now()), **filters)
    return _exclude_rows_without_names(unexpired).select_related("role", "member", "server")


def _select_approvers(**filters: Any) -> QuerySet[Approver]:
    return _exclude_rows_without_names(Approver.objects.filter(**filters)).select_related("role", "server")


def _select_live_tokens() -> QuerySet[Token]:
    return _exclude_rows_without_names(Token.objects.filter(revoked_at=None, expires_at__gt=now()))


def iter_rows_naming_tools() -> Iterator[ToolNamingModel]:
    """Yield every row in force that names a tool."""
    yield from _select_grants()
    yield from _select_approvers()
    yield from prefetch_rule_tools(Rule.objects.all())
    yield from _exclude_rows_without_names(Limit.objects.select_related("role", "server"))
    yield from _exclude_rows_without_names(Role.objects.all())
    yield from _select_live_tokens()


def collect_flags(rows: Iterable[ToolNamingModel], directory: ToolDirectory | None = None) -> FlaggedRows:
    """Return each flag with its row. Those that wait for an administrator come first."""
    directory = directory or load_tool_directory()
    found: FlaggedRows = [(row, flag) for row in rows for flag in row.list_flags(directory)]
    return sorted(found, key=lambda pair: not pair[1].can_be_confirmed)


def collect_grade_flags(tools: QuerySet[models.Tool]) -> FlaggedRows:
    """Return a flag for each grade among these tools that is stored under another tool's name for hosts."""
    found: FlaggedRows = []
    for placeholder, tool in list_misplaced_grades(tools):
        if is_awaiting_grade(tool):
            text = _(
                'The grade under "%(name)s" has no effect until an administrator confirms it. '
                'It would then grade "%(own)s" as %(grade)s.'
            )
        else:
            text = _('The grade under "%(name)s" has no effect, because "%(own)s" was reviewed. Delete this entry.')
        values = {"name": placeholder.name, "own": tool.name, "grade": placeholder.get_grade_display()}
        found.append((placeholder, NameFlag(text % values, can_be_confirmed=is_awaiting_grade(tool))))
    return found


def collect_home_page_flags(actor: Actor) -> FlaggedRows:
    """Return the flags that belong on the actor's home page."""
    if actor.sees_all:
        return collect_grade_flags(models.Tool.objects.all()) + collect_flags(iter_rows_naming_tools())
    owned_tools = models.Tool.objects.filter(server__owner=actor.member)
    directory = load_tool_directory(owned_tools, with_skills=False)
    flags = collect_grade_flags(owned_tools)
    flags += collect_flags(prefetch_rule_tools(select_visible(actor, Rule)), directory)
    for token in _select_live_tokens().filter(member=actor.member):
        flags += collect_row_flags(token, actor)
    return flags


def collect_row_flags(row: object, actor: Actor) -> FlaggedRows:
    """Return the flags of a row and of the rows that belong to it.

    A flag can name tools that a member may not know of, so members get only those of their tokens and rules.
    """
    if isinstance(row, Token | Limit) and not row.filled_name_fields:
        return []
    if isinstance(row, Token) and not actor.sees_all:
        row.usable_tool_ids = list_usable_tool_ids(row.member_id)
        return collect_flags([row], row.load_own_directory())
    if isinstance(row, Rule):  # Whoever sees a rule sees its server's tools.
        return collect_flags([row], row.load_own_directory())
    if not actor.sees_all:
        return []
    if isinstance(row, models.Tool):
        return collect_grade_flags(models.Tool.objects.filter(pk=row.pk))
    if isinstance(row, Role):
        return collect_flags([row, *_select_grants(role=row), *_select_approvers(role=row)])
    if isinstance(row, User):
        return collect_flags(_select_grants(member=row))
    return collect_flags([row]) if isinstance(row, ToolNamingModel) else []
