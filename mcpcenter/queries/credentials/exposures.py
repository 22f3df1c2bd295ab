"""Credentials that were once stored in plain text: which to rotate, and keeping them out of events that are shown."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from audit.models import Event
from mcpcenter.models.secrets import Exposure
from mcpcenter.policy.credentials.connection_settings import find_values, replace_values
from mcpcenter.policy.masks.logged_secrets import RecordMasker
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import select_visible

E = TypeVar("E", bound=Event)
SERVER_CHANGE_KINDS = ("server.added", "server.changed", "server.deleted")


def select_open_exposures(actor: Actor) -> QuerySet[Exposure]:
    return select_visible(actor, Exposure).filter(state=Exposure.State.OPEN)


def select_own_open_exposures(actor: Actor) -> QuerySet[Exposure]:
    """Return the exposures of the member's own values, which only they can replace."""
    listed = Exposure.objects.filter(state=Exposure.State.OPEN)
    return listed.filter(member_id=actor.member.pk) if actor.member else listed.none()


def format_rotation_advice(exposure: Exposure) -> str:
    if exposure.member_id:
        text = _(
            "%(member)s's own value for %(secret)s could be read in the log and in exports. "
            "%(member)s needs to revoke it, and store a new value under My credentials."
        )
        return text % {"member": exposure.member_name, "secret": exposure.secret_name}
    if not exposure.place:
        text = _("The secret %(secret)s could be read in the log and in exports. Revoke it, and store a new value.")
    elif exposure.was_handed_out:
        text = _(
            "%(place)s of %(server)s was in plain text in the log, in exports and on members' machines. "
            "Revoke it, then dismiss this."
        )
    elif exposure.secret_name:
        text = _(
            "%(place)s of %(server)s was in plain text in the log and in exports. "
            "Revoke it, and store a new value in the secret %(secret)s."
        )
    else:
        text = _("%(place)s of %(server)s was in plain text in the log and in exports. Revoke it, then dismiss this.")
    text %= {"place": exposure.place, "server": exposure.server_name, "secret": exposure.secret_name}
    if exposure.was_handed_out and exposure.secret_name:
        return text + " " + _("Each member stores their own: %(names)s.") % {"names": exposure.secret_name}
    return text


def mask_exposed_credentials(events: list[E]) -> list[E]:
    """Mask exposed credentials in each event's `record`, for showing it. Its stored `body` stays as it is."""
    if not events:
        return events
    later = Exposure.objects.filter(changed_at__gte=min(event.at for event in events))
    if exposures := list(later):
        hider = _Hider(exposures)
        for event in events:
            event.record = hider.masked(event.record)
    return events


def build_export_masker() -> Callable[[str], str]:
    """Return a function that does the same for a record in JSON, as an export has it."""
    exposures = list(Exposure.objects.all())
    return _Hider(exposures).masked_text if exposures else str


class _Hider:
    def __init__(self, exposures: Sequence[Exposure]) -> None:
        self._exposed = {(exposure.place, exposure.reveal()) for exposure in exposures}
        self._masker = RecordMasker(text for _place, text in self._exposed)

    def masked(self, record: Json) -> Json:
        masked = record
        if record["kind"] in SERVER_CHANGE_KINDS:
            # By place as well, since the masker leaves a short value alone, and does not know every spelling.
            masked = record | {side: self._settings(record[side]) for side in ("before", "after") if record.get(side)}
        masked = self._masker.mask(masked)
        return record if masked == record else masked | {"credentials_masked": True}

    def masked_text(self, text: str) -> str:
        record = msgspec.json.decode(text)
        masked = self.masked(record)
        return text if masked is record else msgspec.json.encode(masked).decode()

    def _settings(self, state: Json) -> Json:
        exposed = [value for value in find_values(state) if (value.place, value.text) in self._exposed]
        return replace_values(state, exposed, lambda value: MASK)
