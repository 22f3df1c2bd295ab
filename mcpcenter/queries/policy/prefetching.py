"""Rows with the rows that belong to them, in a number of queries that does not grow."""

from typing import Any

from django.db.models import F, Model, Prefetch, QuerySet

from mcpcenter.models import Approver, Grant, Membership, Role, Rule, Tool


def prefetch_with_related(model: type[Model], name: str, related: str) -> Any:
    """Prefetching `name__related` would name each row in one condition, and SQLite refuses a thousand."""
    return Prefetch(name, model._default_manager.select_related(related))


def prefetch_role_details(roles: QuerySet[Role]) -> QuerySet[Role]:
    members = Membership.objects.annotate(username=F("member__username"))
    granted, approved = (
        prefetch_with_related(Grant, "grants", "server"),
        prefetch_with_related(Approver, "approves", "server"),
    )
    return roles.prefetch_related(Prefetch("memberships", members), granted, approved)


def prefetch_rule_tools(rules: QuerySet[Rule]) -> QuerySet[Rule]:
    tools = Prefetch("server__tools", Tool.objects.select_related("reviewed", "seen"))
    return rules.select_related("role", "server").prefetch_related(tools)
