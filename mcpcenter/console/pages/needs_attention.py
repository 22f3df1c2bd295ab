"""This module collects the items of the home page's "Needs attention" list."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any, NamedTuple

from django.urls import reverse
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter.console.links import get_page_url
from mcpcenter.models import Alert, Skill, Token
from mcpcenter.policy.approvers import find_approver_shortages
from mcpcenter.queries.approvals import prefetch_approval_details, select_pending_approvals
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.checks import select_failing_results
from mcpcenter.queries.credentials.exposures import (
    format_rotation_advice,
    select_open_exposures,
    select_own_open_exposures,
)
from mcpcenter.queries.credentials.member_credentials import list_required_credentials
from mcpcenter.queries.messages.name_lists import format_name_list
from mcpcenter.queries.messages.notifications import format_alert, format_approval_request
from mcpcenter.queries.policy_snapshot import snapshot
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot
from mcpcenter.queries.servers import home_folders
from mcpcenter.queries.servers.status import get_outage_condition
from mcpcenter.queries.skills import list_skill_problems
from mcpcenter.upstream.diagnosis_steps import is_down

MAX_ITEMS_PER_KIND = 10
TOKEN_EXPIRY_NOTICE = timedelta(days=7)


class AttentionItem(NamedTuple):
    """An item is one line of the list."""

    badge: str
    text: str
    link: str


def list_attention_items(actor: Actor, managed: list[Any]) -> Iterator[AttentionItem]:
    """Yield what needs the actor's attention. `managed` has the servers that they review, with their status."""
    policy = snapshot.get_snapshot()
    if actor.sees_all:
        yield from _list_alerts()
    yield from _list_pending_approvals(actor)
    yield from _list_credential_problems(actor)
    yield from _list_server_problems(managed, policy)
    yield from _list_failing_checks(managed)
    for skill in select_visible(actor, Skill):
        if problems := list_skill_problems(skill, policy):
            yield AttentionItem(_("skill"), f"{skill}: {problems[0]}", get_page_url(skill))
    if actor.sees_all:
        yield from _list_approver_shortages(policy)
    if actor.is_admin:
        for notice in home_folders.list_set_aside_notices():
            yield AttentionItem(_("set aside"), notice, reverse("admin:mcpcenter_server_changelist"))
    if ownerless := [server for server in managed if server.owner_id is None]:
        names = format_name_list([server.slug for server in ownerless], MAX_ITEMS_PER_KIND)
        yield AttentionItem(_("no owner"), names, get_page_url(ownerless[0]))
    yield from _list_expiring_tokens(actor)


def _list_alerts() -> Iterator[AttentionItem]:
    # These three are listed with their server, credential or check.
    for alert in Alert.objects.exclude(condition__in=("down", "credential", "check"))[:MAX_ITEMS_PER_KIND]:
        text = format_alert(alert.condition, alert.about)
        yield AttentionItem(_("alert"), text, reverse("admin:mcpcenter_call_changelist"))


def _list_pending_approvals(actor: Actor) -> Iterator[AttentionItem]:
    pending = prefetch_approval_details(select_pending_approvals(actor))
    for approval in pending.order_by("created_at")[:MAX_ITEMS_PER_KIND]:
        link = reverse("admin:approval", args=[approval.pk])
        yield AttentionItem(approval.grade or "pending", format_approval_request(approval), link)


def _list_credential_problems(actor: Actor) -> Iterator[AttentionItem]:
    credentials_link = reverse("admin:credentials")
    secrets_link = reverse("admin:mcpcenter_secret_changelist")
    own_exposures = select_own_open_exposures(actor)
    for exposure in own_exposures:
        yield AttentionItem(_("alert"), format_rotation_advice(exposure), credentials_link)
    other_exposures = select_open_exposures(actor).exclude(pk__in=own_exposures)
    for exposure in other_exposures[:MAX_ITEMS_PER_KIND]:
        yield AttentionItem(_("alert"), format_rotation_advice(exposure), secrets_link)
    unlisted = other_exposures.count() - MAX_ITEMS_PER_KIND
    if unlisted > 0:
        yield AttentionItem(_("alert"), _("More credentials to rotate: %(count)d") % {"count": unlisted}, secrets_link)
    for required in list_required_credentials(actor):
        if required.given and required.given.is_refused:
            yield AttentionItem("failed", format_alert("credential", required.server.slug), credentials_link)


def _list_server_problems(managed: list[Any], policy: CenterSnapshot) -> Iterator[AttentionItem]:
    for server in managed:
        if is_down(server.last_cause):
            yield AttentionItem("failed", format_alert(get_outage_condition(server), server.slug), get_page_url(server))
        if server.unreviewed:
            text = _("%(server)s has %(number)s to review") % {"server": server, "number": server.unreviewed}
            yield AttentionItem("unreviewed", text, reverse("admin:review", args=[server.slug]))
    for server in managed:
        loaded = policy.servers.get(server.pk)
        if loaded and loaded.load_error:
            text = _("%(server)s is suspended, because its settings cannot be loaded: %(why)s")
            yield AttentionItem("suspended", text % {"server": server, "why": loaded.load_error}, get_page_url(server))


def _list_failing_checks(managed: list[Any]) -> Iterator[AttentionItem]:
    managed_slugs = {server.slug for server in managed}
    for result in select_failing_results():
        subject = result.of or result.server
        checked_slugs = result.of.skill.servers if result.of else {result.name}
        if subject and managed_slugs & checked_slugs:
            yield AttentionItem("failed", format_alert("check", result.name), get_page_url(subject))


def _list_approver_shortages(policy: CenterSnapshot) -> Iterator[AttentionItem]:
    for shortage in islice(find_approver_shortages(policy, snapshot.build_facts()), MAX_ITEMS_PER_KIND):
        text = _("%(tool)s needs %(needed)s approval(s), and %(member)s has %(approvers)s approver(s)") % {
            "tool": shortage.tool.exposed_name,
            "needed": shortage.needed,
            "member": shortage.member,
            "approvers": shortage.approvers,
        }
        yield AttentionItem(_("too few approvers"), text, reverse("admin:mcpcenter_role_changelist"))


def _list_expiring_tokens(actor: Actor) -> Iterator[AttentionItem]:
    live = select_visible(actor, Token).filter(revoked_at=None).select_related("member")
    expiring = live.filter(expires_at__range=(now(), now() + TOKEN_EXPIRY_NOTICE))
    for token in expiring.order_by("expires_at")[:MAX_ITEMS_PER_KIND]:
        yield AttentionItem(_("expires soon"), f"{token.member}: {token}", get_page_url(token))
