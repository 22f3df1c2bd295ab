"""Letting names take effect: when discovery has shown what they mean, or when an administrator confirms them."""

from functools import cache

from audit.log import recording
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.rows import Conflict
from mcpcenter.models import Approver, Grant, Server, Skill, Token
from mcpcenter.models.base import changed_meanwhile
from mcpcenter.models.naming import GivesAccess, load_directory
from mcpcenter.policy.tool_names import PENDING
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.names import flagged, rows_with_names


def confirm(row: GivesAccess, *, by: Actor) -> bool:
    """Let the row's entries take effect that wait for an administrator, and return whether there were any.

    Its revision must be the stored one. `row` itself is left as it is, so a trial does not spoil it for the real run.
    """
    require(by, "confirm_names", row)
    with recording():
        stored = type(row)._default_manager.filter(pk=row.pk, revision=row.revision).first()
        if stored is None:
            raise Conflict(changed_meanwhile(row))
        directory = load_directory()
        if not any(flag.can_be_confirmed for flag in stored.flags(directory)):
            return False
        with recorded_change("names_confirmed", stored, by=by):
            stored.confirm(directory)
        return True


def confirm_all(*, by: Actor) -> None:
    with recording():
        waiting = [row for row, flag in flagged(rows_with_names()) if flag.can_be_confirmed]
        for row in dict.fromkeys(waiting):
            assert isinstance(row, GivesAccess)
            confirm(row, by=by)


def settle(server: Server, *, by: Actor) -> None:
    """Decide the entries and skill steps that were written before the server's tools were known."""
    pending = f'"{PENDING}"'
    rows: list[GivesAccess] = [
        *Grant.objects.filter(readings__icontains=pending).select_related("server"),
        *Approver.objects.filter(readings__icontains=pending).select_related("server"),
        *Token.objects.filter(readings__icontains=pending, revoked_at=None),
    ]
    directory = cache(load_directory)
    for row in rows:
        readings = row.settled_readings(directory())
        if readings != row.readings:
            with recorded_change("changed", row, by=by):
                row.readings = readings
    for skill in Skill.objects.all():
        if server.slug in skill.servers and (steps := skill.steps_by_own_names(skill.steps)) != skill.steps:
            with recorded_change("changed", skill, by=by):
                skill.steps = steps
