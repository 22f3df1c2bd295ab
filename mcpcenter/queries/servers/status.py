"""Servers with what lists show beside them."""

from typing import Any

from django.db.models import Case, Count, F, OuterRef, Prefetch, Q, QuerySet, Subquery, When
from django.db.models.functions import Coalesce

from mcpcenter.models import Health, Rule, Server, Tool
from mcpcenter.policy.types import GRADE_RANKS
from mcpcenter.upstream.errors import is_expired_credential

ANY_DEFINITION = "any definition"  # In place of a refused fingerprint, for a tool that is turned down.
TURNED_DOWN = Q(grade="") & (Q(refused=ANY_DEFINITION) | (Q(reviewed=None) & ~Q(refused="")))


def annotate_status(servers: QuerySet[Server]) -> QuerySet[Server]:
    last = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")
    tools = Tool.objects.filter(server=OuterRef("pk"))
    by_rank = Case(*(When(grade=grade, then=rank) for grade, rank in GRADE_RANKS.items()))
    return servers.select_related("owner").annotate(
        grade=Subquery(tools.exclude(grade="").order_by(by_rank.desc()).values("grade")[:1]),
        offered=_count(tools.exclude(seen=None)),
        unreviewed=_count(select_needing_review(tools)),
        last_cause=Subquery(last.values("cause")[:1]),
        last_detail=Subquery(last.values("detail")[:1]),
    )


def get_outage_condition(server: Any) -> str:
    """The condition of one that is down, given `with_status`."""
    return "credential" if is_expired_credential(server.last_cause, server.last_detail) else "down"


def select_needing_review(tools: QuerySet[Tool]) -> QuerySet[Tool]:
    undecided = tools.exclude(seen=None).exclude(refused=F("seen")).exclude(TURNED_DOWN)
    return undecided.filter(Q(reviewed=None) | ~Q(reviewed=F("seen")))


def is_turned_down(tool: Tool) -> bool:
    """Return whether a reviewer has refused the tool as a whole, whatever its definition is or becomes."""
    return not tool.grade and (tool.refused == ANY_DEFINITION or bool(tool.refused and tool.reviewed_id is None))


def is_awaiting_grade(tool: Tool) -> bool:
    return not tool.grade and not is_turned_down(tool)


def list_misplaced_grades(tools: QuerySet[Tool]) -> list[tuple[Tool, Tool]]:
    """Return each graded placeholder whose name is a discovered tool's name for hosts, along with that tool.

    A placeholder is the row of a tool that only a policy file has named.
    """
    placeholders = tools.filter(seen=None, reviewed=None).exclude(grade="").select_related("server").order_by("pk")
    found = Tool.objects.filter(exposed_name__in=placeholders.values("name")).exclude(seen=None, reviewed=None)
    by_name = {(tool.server_id, tool.kind, tool.exposed_name): tool for tool in found}
    return [(each, by_name[key]) for each in placeholders if (key := (each.server_id, each.kind, each.name)) in by_name]


def prefetch_rule_tools(rules: QuerySet[Rule]) -> QuerySet[Rule]:
    tools = Prefetch("server__tools", Tool.objects.select_related("reviewed", "seen"))
    return rules.select_related("role", "server").prefetch_related(tools)


def _count(tools: QuerySet[Tool]) -> Coalesce:
    return Coalesce(Subquery(tools.values("server").annotate(count=Count("pk")).values("count")), 0)
