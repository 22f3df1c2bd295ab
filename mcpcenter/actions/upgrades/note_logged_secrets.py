"""This step records as exposed the secrets that release 0.1 logged in an unmasked form, such as a Basic header."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from audit import archive
from audit.log import log_transaction
from audit.models import Event, Head
from audit.verify import read_stored_rows
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.upgrades.move_credentials import mask_server_output
from mcpcenter.models import Credential, Exposure, Secret, Server
from mcpcenter.policy.credentials.connection_settings import extract_settings, find_values
from mcpcenter.policy.credentials.references import SECRET_REFERENCE
from mcpcenter.policy.masks.logged_secrets import EventRecord, SecretSearch
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.credentials.exposures import format_rotation_advice

BATCH_SIZE = 500
# The center writes these itself. A stored value that equals a tool's name, say, was not exposed by them.
OWN_FIELDS = frozenset({field.name for field in Event._meta.fields} | {"name", "title", "door"})

logger = logging.getLogger(__name__)


def run() -> None:
    candidates = _list_candidates()
    values = {value for _exposure, value in candidates}
    found = _find_in_log(values)
    masker = Masker(values)
    with log_transaction():
        for server in Server.objects.all():
            mask_server_output(server, masker)
        for exposure, value in candidates:
            if value in found:
                exposures.add_exposure(exposure, value, by=CENTER_ACTOR)
                logger.warning("A credential needs rotating. %s", format_rotation_advice(exposure))


def _list_candidates() -> list[tuple[Exposure, str]]:
    """Return each stored value that is not known to be exposed, with the exposure to record if it turns out to be."""
    places = _find_secret_places()
    candidates = []
    for name, text in Secret.reveal_matching().items():
        candidates.append((Exposure(secret_name=name, **places.get(name, {})), text))
    for credential in Credential.objects.select_related("member"):
        member = credential.member
        exposure = Exposure(secret_name=credential.name, member_id=member.pk, member_name=str(member))
        candidates.append((exposure, credential.reveal()))
    known = {(exposure.member_id, exposure.secret_name, exposure.reveal()) for exposure in Exposure.objects.all()}
    return [
        (exposure, text)
        for exposure, text in candidates
        if text and (exposure.member_id, exposure.secret_name, text) not in known
    ]


def _find_secret_places() -> dict[str, dict[str, str]]:
    """Return, by the name of each shared secret, the first server and place that refer to it."""
    places: dict[str, dict[str, str]] = {}
    for server in Server.objects.all():
        personal_names = server.personal_secret_names
        for value in find_values(extract_settings(server)):
            for name in set(SECRET_REFERENCE.findall(value.text)) - personal_names:
                places.setdefault(name, {"server_name": server.slug, "place": value.place})
    return places


def _find_in_log(values: set[str]) -> set[str]:
    search = SecretSearch(values)
    stored_bodies = (body for _seq, body, *_columns in read_stored_rows(0, Head.objects.get().seq))
    records = _decode_searchable_fields(chain(_read_archived_bodies(), stored_bodies))
    while search.missing and (batch := list(islice(records, BATCH_SIZE))):
        search.search(batch)
    return values - search.missing


def _read_archived_bodies() -> Iterator[str]:
    for file in archive.list_files():
        with suppress(*archive.READ_ERRORS):  # Verification reports a damaged file.
            yield from (body for _seq, body, _hash in archive.read_rows(file))


def _decode_searchable_fields(bodies: Iterable[str]) -> Iterator[EventRecord]:
    """Yield the fields of each event in which a secret may have been logged."""
    decode = msgspec.json.Decoder(EventRecord).decode
    for body in bodies:
        try:
            record = decode(body)
        except ValueError:  # Verification reports an edited event. It must not stop the upgrade.
            continue
        if not str(record.get("kind")).startswith(("secret.", "credential.", "exposure.")):
            yield {field: content for field, content in record.items() if field not in OWN_FIELDS}
