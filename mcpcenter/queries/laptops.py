"""The local servers that a member's machine may start."""

from django.db.models import Q, QuerySet

from mcpcenter.models import Server
from mcpcenter.policy.decide import stop_on, usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.queries import snapshot
from mcpcenter.queries.actor import Actor


def local_servers(actor: Actor, *, to_review: bool = False) -> QuerySet[Server]:
    """Those with a tool that the member may use, and those granted to them that wait for their first review."""
    assert actor.user
    policy, facts, user = snapshot.current(), snapshot.facts(), actor.user
    servers, member = Server.objects.filter(local=True, enabled=True), policy.members[user.pk]
    if stop_on(policy, member):
        return servers.none()
    if to_review and user.is_admin:
        return servers
    usable = {tool.server.slug for tool, _decision in usable_tools(policy, Caller(user.pk, is_local=True), facts)}
    granted = {grant.server for grant in policy.grants_of(member, facts.now) if not grant.deny}
    reviewed = {tool.server.slug for tool in policy.tools if tool.definition.body}
    awaited = ~Q(slug__in=reviewed) & (Q() if None in granted else Q(slug__in=granted))
    return servers.filter(Q(slug__in=usable) | awaited | (Q(owner=user) if to_review else Q(pk=0)))
