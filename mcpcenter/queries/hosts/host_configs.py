"""This module builds the settings from which a host's config file is written, to point the host at the center."""

from dataclasses import replace
from urllib.parse import quote

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.utils.translation import gettext as _

from mcpcenter.hosts.config_format import ConnectionSettings, Host
from mcpcenter.hosts.supported_hosts import HOSTS
from mcpcenter.policy.decide import find_caller_error, list_usable_tools
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.listing import tool_lists
from mcpcenter.policy.snapshot import Snapshot
from mcpcenter.policy.types import Grade, ToolKind
from mcpcenter.policy.what_if import build_role_preview
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.stopped_members import require_not_stopped
from mcpcenter.queries.policy_snapshot import snapshot

MIN_HOST_TIMEOUT_SECONDS = 300  # A host's user may take a while to answer a server's question.


def list_config_roles(actor: Actor) -> list[str]:
    """Return the roles whose config the actor may fetch: their own, or all for an administrator."""
    policy = snapshot.get_snapshot()
    facts = snapshot.build_facts()
    member_id = actor.user.pk if actor.user else 0
    return [
        role
        for role in policy.grants
        if actor.is_admin or not find_caller_error(policy, Caller(member_id, role=role), facts)
    ]


def get_host_or_404(name: str) -> Host:
    if name not in HOSTS:
        raise Http404(_('There is no host "%(host)s". Choose from: %(all)s.') % {"host": name, "all": ", ".join(HOSTS)})
    return HOSTS[name]


def build_host_view(role: str | None, member_id: int) -> tuple[Snapshot, Caller]:
    """Return the policy and the caller that decide what a host lists, for one role or else for the member."""
    policy: Snapshot = snapshot.get_snapshot()
    caller = Caller(member_id)
    if role:
        policy, caller = build_role_preview(policy, role)
    return policy, replace(caller, is_local=False)


def build_connection_settings(actor: Actor, role: str | None) -> ConnectionSettings:
    """Return the connection settings for one role or, without a role, for all of the actor's tools.

    They let the host call tools graded low without asking its user, and have it ask before all others.
    """
    require_not_stopped(actor)
    if role and role not in list_config_roles(actor):
        if actor.is_admin:
            raise Http404(_('There is no role "%(role)s".') % {"role": role})
        raise PermissionDenied(_('You are not a member of the role "%(role)s".') % {"role": role})
    policy, caller = build_host_view(role, actor.user.pk if actor.user else 0)
    usable = list_usable_tools(policy, caller, snapshot.build_facts())
    is_low = {tool.exposed_name: tool.grade is Grade.LOW for tool, _decision in usable if tool.kind is ToolKind.TOOL}
    return ConnectionSettings(
        url=settings.PUBLIC_URL + (f"/roles/{quote(role)}/mcp" if role else "/mcp"),
        seconds=max(MIN_HOST_TIMEOUT_SECONDS, round(settings.WAIT_SECONDS) + 60),
        quiet=[tool_lists.CONTINUE_TOOL, tool_lists.FIND_TOOL, *sorted(name for name in is_low if is_low[name])],
        prompted=[tool_lists.CALL_TOOL, *sorted(name for name in is_low if not is_low[name])],
    )
