"""This module masks exposed credentials in events when they are shown or exported, since the log cannot be edited."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from audit.models import Event
from mcpcenter.models import Exposure
from mcpcenter.policy.credentials.connection_settings import find_values, replace_values
from mcpcenter.policy.masks.logged_secrets import RecordMasker
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.types import Json

E = TypeVar("E", bound=Event)
SERVER_CHANGE_KINDS = ("server.added", "server.changed", "server.deleted")


def mask_exposed_credentials(events: list[E]) -> list[E]:
    """Mask exposed credentials in each event's `record`, for showing it. Its stored `body` stays as it is."""
    if not events:
        return events
    noted_later = Exposure.objects.filter(changed_at__gte=min(event.at for event in events))
    if exposures := list(noted_later):
        masker = _ExposureMasker(exposures)
        for event in events:
            event.record = masker.mask_record(event.record)
    return events


def build_export_masker() -> Callable[[str], str]:
    """Return a function that masks exposed credentials in one event's JSON text."""
    exposures = list(Exposure.objects.all())
    return _ExposureMasker(exposures).mask_json if exposures else str


class _ExposureMasker:
    """This masks the values of some exposed credentials in events."""

    def __init__(self, exposures: Sequence[Exposure]) -> None:
        self._exposed = {(exposure.place, exposure.reveal()) for exposure in exposures}
        self._masker = RecordMasker(text for _place, text in self._exposed)

    def mask_record(self, record: Json) -> Json:
        """Return a masked copy of the record, marked as such, or the same object if it holds nothing to mask."""
        masked = record
        if record["kind"] in SERVER_CHANGE_KINDS:
            # Settings are masked by place too, since the masker skips short values and does not know every encoding.
            masked = record | {
                side: self._mask_settings(record[side]) for side in ("before", "after") if record.get(side)
            }
        masked = self._masker.mask(masked)
        return record if masked == record else masked | {"credentials_masked": True}

    def mask_json(self, text: str) -> str:
        record = msgspec.json.decode(text)
        masked = self.mask_record(record)
        return text if masked is record else msgspec.json.encode(masked).decode()

    def _mask_settings(self, state: Json) -> Json:
        exposed = [value for value in find_values(state) if (value.place, value.text) in self._exposed]
        return replace_values(state, exposed, lambda value: MASK)
