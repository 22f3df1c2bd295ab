"""This module fetches roles and rules with their related rows, in a number of queries that does not grow."""

from typing import Any

from django.db.models import F, Model, Prefetch, QuerySet

from mcpcenter.models import Approver, Grant, Membership, Role, Rule, Tool


def prefetch_with_related(model: type[Model], name: str, related: str) -> Any:
    """Return a prefetch of the relation `name` that joins each of its rows to `related`.

    Prefetching `name__related` would name each row in one condition, and SQLite refuses a thousand.
    """
    return Prefetch(name, model._default_manager.select_related(related))


def prefetch_role_details(roles: QuerySet[Role]) -> QuerySet[Role]:
    """Return the roles with their members, their grants and what they approve."""
    members = Membership.objects.annotate(username=F("member__username"))
    return roles.prefetch_related(
        Prefetch("memberships", members),
        prefetch_with_related(Grant, "grants", "server"),
        prefetch_with_related(Approver, "approves", "server"),
    )


def prefetch_rule_tools(rules: QuerySet[Rule]) -> QuerySet[Rule]:
    """Return the rules with their servers' tools and definitions, which are needed to flag them."""
    tools = Prefetch("server__tools", Tool.objects.select_related("reviewed", "seen"))
    return rules.select_related("role", "server").prefetch_related(tools)
