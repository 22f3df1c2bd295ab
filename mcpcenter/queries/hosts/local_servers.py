"""The local servers that a member's machine may start."""

from django.db.models import Q, QuerySet

from mcpcenter.models import Server
from mcpcenter.policy.decide import find_stop_reason, list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.policy_snapshot import snapshot


def select_local_servers(actor: Actor, *, include_reviewable: bool = False) -> QuerySet[Server]:
    """Those with a tool that the member may use, and those granted to them that wait for their first review."""
    assert actor.user
    policy, facts, user = snapshot.get_snapshot(), snapshot.build_facts(), actor.user
    servers, member = Server.objects.filter(local=True, enabled=True), policy.members[user.pk]
    if find_stop_reason(policy, member):
        return servers.none()
    if include_reviewable and user.is_admin:
        return servers
    usable = {tool.server.slug for tool, _decision in list_usable_tools(policy, Caller(user.pk, is_local=True), facts)}
    granted = {grant.server for grant in policy.list_grants(member, facts.now) if not grant.deny}
    reviewed = {tool.server.slug for tool in policy.tools if tool.definition.body}
    awaited = ~Q(slug__in=reviewed) & (Q() if None in granted else Q(slug__in=granted))
    return servers.filter(Q(slug__in=usable) | awaited | (Q(owner=user) if include_reviewable else Q(pk=0)))
