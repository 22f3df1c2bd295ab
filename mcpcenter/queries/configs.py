"""What points a host at the center."""

from dataclasses import replace
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.utils.translation import gettext as _

from mcpcenter.hosts.formats import HOSTS
from mcpcenter.hosts.host import Host, Setup
from mcpcenter.policy import builtins
from mcpcenter.policy.decide import caller_fault, usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.what_if import as_role
from mcpcenter.policy.words import Grade, Kind
from mcpcenter.queries import snapshot
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.stops import require_not_stopped

SHORTEST_TIMEOUT = 300  # A host's user may take a while to answer a server's question.


def roles_with_config(actor: Actor) -> list[str]:
    policy, facts = snapshot.current(), snapshot.facts()
    member_id = actor.user.pk if actor.user else 0
    return [
        role
        for role in policy.grants
        if actor.is_admin or not caller_fault(policy, Caller(member_id, role=role), facts)
    ]


def host_named(name: str) -> Host:
    if name not in HOSTS:
        raise Http404(_('There is no host "%(host)s". Choose from: %(all)s.') % {"host": name, "all": ", ".join(HOSTS)})
    return HOSTS[name]


def setup_for(actor: Actor, role: str | None) -> Setup:
    require_not_stopped(actor)
    if role and role not in roles_with_config(actor):
        if actor.is_admin:
            raise Http404(_('There is no role "%(role)s".') % {"role": role})
        raise PermissionDenied(_('You are not a member of the role "%(role)s".') % {"role": role})
    policy = snapshot.current()
    view, caller = as_role(policy, role) if role else (policy, Caller(actor.user.pk if actor.user else 0))
    usable = usable_tools(view, replace(caller, is_local=False), snapshot.facts())
    is_low = {tool.exposed_name: tool.grade is Grade.LOW for tool, _decision in usable if tool.kind is Kind.TOOL}
    return Setup(
        url=settings.PUBLIC_URL + (f"/roles/{quote(role)}/mcp" if role else "/mcp"),
        seconds=max(SHORTEST_TIMEOUT, round(settings.WAIT_SECONDS) + 60),
        quiet=[builtins.CONTINUE, builtins.FIND, *sorted(name for name in is_low if is_low[name])],
        prompted=[builtins.CALL, *sorted(name for name in is_low if not is_low[name])],
    )
