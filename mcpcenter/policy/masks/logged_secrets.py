"""This module finds which secrets a recorded event holds, also where its summary ends in the middle of one."""

import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from mcpcenter.policy.masks.masker import MASK, TOKEN_ONLY_MASKER, Masker
from mcpcenter.policy.masks.secret_encodings import list_base64_cores, list_plain_encodings

BASE64_CHARACTERS = string.ascii_letters + string.digits + "+/_-"
MIN_CUT_LENGTH = 12  # That is nine bytes. A shorter start could be there by chance.
EventRecord = dict[str, Any]


class RecordMasker:
    """This masks secrets in an event's record."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._masker = Masker(secrets)
        self._cores_by_start: defaultdict[str, set[str]] = defaultdict(set)
        for secret in self._masker.secrets:
            spellings = list_plain_encodings(secret) | {unquote(secret)}  # A URL's password may be stored escaped.
            for core in set().union(*map(list_base64_cores, spellings)):
                self._cores_by_start[core[:MIN_CUT_LENGTH]].add(core)

    def mask(self, record: EventRecord) -> EventRecord:
        """Return a masked copy of the record, or the very same record if there is nothing to mask."""
        masked: EventRecord = self._masker.mask_value(record)
        summary = masked.get("summary")
        if isinstance(summary, str):
            before = summary.rstrip(BASE64_CHARACTERS)
            if self._ends_within_a_secret(summary[len(before) :]):
                return masked | {"summary": before + MASK}
        return masked

    def _ends_within_a_secret(self, encoded: str) -> bool:
        """Return whether base64 text ends with the beginning of a secret's encoding."""
        return any(
            core.startswith(encoded[start:])
            for start in range(len(encoded) - MIN_CUT_LENGTH + 1)
            for core in self._cores_by_start.get(encoded[start : start + MIN_CUT_LENGTH], ())
        )


class SecretSearch:
    """This searches one batch of records after another. `missing` holds the secrets that none of them had."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.missing = set(secrets)
        self._masker = RecordMasker(self.missing)

    def search(self, records: Iterable[EventRecord]) -> None:
        """Remove from `missing` the secrets that these records hold."""
        # The center's own tokens are masked whatever the secrets are, so they must not count for any.
        matching = [
            TOKEN_ONLY_MASKER.mask_value(record) for record in _filter_records_with_secrets(self._masker, records)
        ]
        matching = _filter_records_with_secrets(self._masker, matching)
        found = set(_find_contained_secrets(sorted(self.missing), matching))
        if found:
            self.missing -= found
            self._masker = RecordMasker(self.missing)


def _filter_records_with_secrets(masker: RecordMasker, records: Iterable[EventRecord]) -> list[EventRecord]:
    return [record for record in records if masker.mask(record) is not record]


def _find_contained_secrets(secrets: Sequence[str], matching: list[EventRecord]) -> Iterator[str]:
    """Yield the secrets that are in the records, each of which holds some. Halving keeps it quick for thousands."""
    if not matching:
        return
    if len(secrets) <= 1:
        yield from secrets
        return
    middle = len(secrets) // 2
    for half in (secrets[:middle], secrets[middle:]):
        yield from _find_contained_secrets(half, _filter_records_with_secrets(RecordMasker(half), matching))
