"""Todo."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from audit.models import Event
from mcpcenter.models.exposures import Exposure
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
