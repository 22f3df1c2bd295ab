"""What a notification says: who, what and a link. Never an argument, a note or a reason."""

import string
from dataclasses import dataclass

from django.conf import settings
from django.db.models import Q
from django.utils.translation import gettext as _

from mcpcenter.models import Approval, Check, Delivery, User
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.reviewers import list_reviewers
from mcpcenter.queries.messages import format_alert, format_approval_request
from mcpcenter.queries.policy_snapshot import snapshot

LONGEST_NAME = 100
# Full-width twins read the same, and are markup or a mention in no chat.
INERT = {ord(mark): ord(mark) + 0xFEE0 for mark in string.punctuation if mark not in "_-."}


@dataclass(frozen=True, slots=True)
class Message:
    title: str
    text: str
    people: list[User]
    data: Json  # The same, for a program.


def _inert(name: str) -> str:
    return "".join(filter(str.isprintable, name[:LONGEST_NAME])).translate(INERT)


def build_message(delivery: Delivery) -> Message:
    approval, occasion = delivery.approval, delivery.occasion
    if approval is None:
        people = _who_can_mend(delivery.data) if delivery.data.get("state") == "started" else []
        about = {"type": occasion} | delivery.data | ({"to": list(map(str, people))} if people else {})
        return Message(f"[MCP Center] {_news(delivery)}", settings.PUBLIC_URL, people, about)
    if occasion == Delivery.Occasion.VERDICT:
        opening, people = approval.get_state_display(), [approval.requester]
    else:
        opening, people = delivery.get_occasion_display(), _still_to_review(approval)
    asked = format_approval_request(approval, _inert(str(approval.requester)), _inert(approval.name))
    data = {key: getattr(approval, key) for key in ("id", "kind", "name", "grade", "state", "needed", "decide_by")}
    data |= {"server": approval.server_slug, "requester": str(approval.requester), "link": approval.link}
    grade = f" ({approval.get_grade_display()})" if approval.grade else ""
    about = {"type": occasion, "approval": data, "to": [person.username for person in people]}
    return Message(f"[MCP Center] {opening}: {asked}{grade}", approval.link, people, about)


def _who_can_mend(alert: Json) -> list[User]:
    slug, _space, member = alert["about"].partition(" ")
    if alert["condition"] == "check":
        check = Check.objects.filter(name=slug).first()
        able = Q(servers__slug__in=check.skill.servers if check else [slug])
    elif alert["condition"] == "credential":
        able = Q(username=member) if member else Q(is_admin=True) | Q(servers__slug=slug)
    else:
        able = Q(servers__slug=slug)
    return list(User.objects.filter(able, is_active=True).distinct())


def _news(delivery: Delivery) -> str:
    if delivery.occasion != Delivery.Occasion.ALERT:
        return _("This channel works.") if delivery.occasion == Delivery.Occasion.TEST else delivery.occasion
    text = _("Alert: %(what)s") if delivery.data["state"] == "started" else _("No longer so: %(what)s")
    return text % {"what": format_alert(delivery.data["condition"], _inert(delivery.data["about"]))}


def _still_to_review(approval: Approval) -> list[User]:
    done = {review.reviewer_id for review in approval.reviews.all()}
    return [user for user in list_reviewers(approval, snapshot.get_snapshot()) if user.pk not in done]
