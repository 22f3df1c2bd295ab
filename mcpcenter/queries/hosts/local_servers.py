"""This module finds the local servers that the client may start on a member's machine."""

from django.db.models import Q, QuerySet

from mcpcenter.models import Server
from mcpcenter.policy.decide import find_stop_reason, list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy_snapshot import snapshot


def select_local_servers(actor: Actor, *, include_reviewable: bool = False) -> QuerySet[Server]:
    """Return the local servers that have a tool the member may use, or are granted to them and not reviewed yet.

    With `include_reviewable`, add those that the member may review: their own, or all for an administrator.
    """
    assert actor.user
    user = actor.user
    policy = snapshot.get_snapshot()
    facts = snapshot.build_facts()
    member = policy.members[user.pk]
    servers = Server.objects.filter(local=True, enabled=True)
    if find_stop_reason(policy, member):
        return servers.none()
    if include_reviewable and user.is_admin:
        return servers
    usable = {tool.server.slug for tool, _decision in list_usable_tools(policy, Caller(user.pk, is_local=True), facts)}
    granted = {grant.server for grant in policy.list_grants(member, facts.now) if not grant.deny}
    reviewed = {tool.server.slug for tool in policy.tools if tool.definition.body}
    awaits_review = ~Q(slug__in=reviewed)
    if None not in granted:  # None stands for a grant on all servers.
        awaits_review &= Q(slug__in=granted)
    condition = Q(slug__in=usable) | awaits_review
    if include_reviewable:
        condition |= Q(owner=user)
    return servers.filter(condition)
