"""This module words a notification: who, what and a link. It never includes an argument, a note or a reason."""

import string
from dataclasses import dataclass

from django.conf import settings
from django.db.models import Q
from django.utils.translation import gettext as _

from mcpcenter.models import Approval, Check, Delivery, User
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.reviewers import list_reviewers
from mcpcenter.queries.messages.notifications import format_alert, format_approval_request
from mcpcenter.queries.policy_snapshot import snapshot

MAX_NAME_LENGTH = 100
# Full-width punctuation reads the same, and no chat takes it for markup or a mention.
FULL_WIDTH_PUNCTUATION = {ord(mark): ord(mark) + 0xFEE0 for mark in string.punctuation if mark not in "_-."}


@dataclass(frozen=True, slots=True)
class Message:
    """This is what a notification says and whom it concerns, whatever channel carries it."""

    title: str
    text: str
    people: list[User]
    data: Json  # This says the same as the title and the text, for a program.


def _escape_name(name: str) -> str:
    """Return a name in a form that cannot format a chat message or mention anyone."""
    return "".join(filter(str.isprintable, name[:MAX_NAME_LENGTH])).translate(FULL_WIDTH_PUNCTUATION)


def build_message(delivery: Delivery) -> Message:
    """Return a delivery's message, in the active language."""
    if delivery.approval is None:
        return _build_system_message(delivery)
    return _build_approval_message(delivery, delivery.approval)


def _build_system_message(delivery: Delivery) -> Message:
    """Return the message for an alert, a test or a checkpoint."""
    people = _find_responsible_users(delivery.data) if delivery.data.get("state") == "started" else []
    data = {"type": delivery.occasion} | delivery.data
    if people:
        data["to"] = [str(person) for person in people]
    return Message(f"[MCP Center] {_format_headline(delivery)}", settings.PUBLIC_URL, people, data)


def _build_approval_message(delivery: Delivery, approval: Approval) -> Message:
    """Return the message that tells the approvers of a request, or the requester of its verdict."""
    if delivery.occasion == Delivery.Occasion.VERDICT:
        headline = approval.get_state_display()
        people = [approval.requester]
    else:
        headline = delivery.get_occasion_display()
        people = _list_remaining_reviewers(approval)
    request = format_approval_request(approval, _escape_name(str(approval.requester)), _escape_name(approval.name))
    grade = f" ({approval.get_grade_display()})" if approval.grade else ""
    fields = {key: getattr(approval, key) for key in ("id", "kind", "name", "grade", "state", "needed", "decide_by")}
    fields |= {"server": approval.server_slug, "requester": str(approval.requester), "link": approval.link}
    data = {"type": delivery.occasion, "approval": fields, "to": [person.username for person in people]}
    return Message(f"[MCP Center] {headline}: {request}{grade}", approval.link, people, data)


def _find_responsible_users(alert: Json) -> list[User]:
    """Return the active users who can fix what an alert is about."""
    slug, _space, member = alert["about"].partition(" ")
    if alert["condition"] == "check":
        check = Check.objects.filter(name=slug).first()
        is_responsible = Q(servers__slug__in=check.skill.servers if check else [slug])
    elif alert["condition"] == "credential":
        is_responsible = Q(username=member) if member else Q(is_admin=True) | Q(servers__slug=slug)
    else:
        is_responsible = Q(servers__slug=slug)
    return list(User.objects.filter(is_responsible, is_active=True).distinct())


def _format_headline(delivery: Delivery) -> str:
    """Return the headline of an alert, a test or a checkpoint."""
    if delivery.occasion != Delivery.Occasion.ALERT:
        return _("This channel works.") if delivery.occasion == Delivery.Occasion.TEST else delivery.occasion
    text = _("Alert: %(what)s") if delivery.data["state"] == "started" else _("No longer so: %(what)s")
    return text % {"what": format_alert(delivery.data["condition"], _escape_name(delivery.data["about"]))}


def _list_remaining_reviewers(approval: Approval) -> list[User]:
    reviewed_ids = {review.reviewer_id for review in approval.reviews.all()}
    return [user for user in list_reviewers(approval, snapshot.get_snapshot()) if user.pk not in reviewed_ids]
