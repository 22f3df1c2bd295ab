"""The config file that points a host at the center."""

from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.utils.translation import gettext as _

from mcpcenter.hosts.formats import HOSTS
from mcpcenter.policy.decide import caller_fault
from mcpcenter.policy.decision import Caller
from mcpcenter.queries import snapshot
from mcpcenter.queries.actor import Actor


def roles_with_config(actor: Actor) -> list[str]:
    policy, facts = snapshot.current(), snapshot.facts()
    member_id = actor.user.pk if actor.user else 0
    return [
        role
        for role in policy.grants
        if actor.is_admin or not caller_fault(policy, Caller(member_id, role=role), facts)
    ]


def config_for(actor: Actor, host: str, role: str | None) -> str:
    if host not in HOSTS:
        raise Http404(_('There is no host "%(host)s". Choose from: %(all)s.') % {"host": host, "all": ", ".join(HOSTS)})
    if role and role not in roles_with_config(actor):
        if actor.is_admin:
            raise Http404(_('There is no role "%(role)s".') % {"role": role})
        raise PermissionDenied(_('You are not a member of the role "%(role)s".') % {"role": role})
    return HOSTS[host].config(settings.PUBLIC_URL + (f"/roles/{quote(role)}/mcp" if role else "/mcp"))
