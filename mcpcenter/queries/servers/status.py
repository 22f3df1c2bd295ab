"""This module adds to servers the status that lists show beside them."""

from typing import Any

from django.db.models import Case, Count, OuterRef, QuerySet, Subquery, When
from django.db.models.functions import Coalesce

from mcpcenter.models import Health, Server, Tool
from mcpcenter.policy.types import GRADE_RANKS
from mcpcenter.queries.servers.tool_review import select_needing_review
from mcpcenter.upstream.errors import is_expired_credential


def annotate_status(servers: QuerySet[Server]) -> QuerySet[Server]:
    """Return the servers, each with its highest grade, its counts of tools, and its last health check's error."""
    latest_health = Health.objects.filter(server=OuterRef("pk")).order_by("-pk")
    tools = Tool.objects.filter(server=OuterRef("pk"))
    by_rank = Case(*(When(grade=grade, then=rank) for grade, rank in GRADE_RANKS.items()))
    return servers.select_related("owner").annotate(
        grade=Subquery(tools.exclude(grade="").order_by(by_rank.desc()).values("grade")[:1]),
        offered=_count_tools(tools.exclude(seen=None)),
        unreviewed=_count_tools(select_needing_review(tools)),
        last_cause=Subquery(latest_health.values("cause")[:1]),
        last_detail=Subquery(latest_health.values("detail")[:1]),
    )


def get_outage_condition(server: Any) -> str:
    """Return the alert condition for a server that is down. The server must come from `annotate_status`."""
    return "credential" if is_expired_credential(server.last_cause, server.last_detail) else "down"


def _count_tools(tools: QuerySet[Tool]) -> Coalesce:
    return Coalesce(Subquery(tools.values("server").annotate(count=Count("pk")).values("count")), 0)
