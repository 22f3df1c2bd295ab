"""Chooses the language in which the center answers a caller."""

from django.conf import settings
from django.utils import translation

from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


def activate_member_language(snapshot: CenterSnapshot, member_id: int | None) -> None:
    """Use the member's language for the rest of this task and in the tasks that it starts, but not in other threads."""
    member = snapshot.members.get(member_id or 0)
    translation.activate((member and member.language) or settings.LANGUAGE_CODE)
