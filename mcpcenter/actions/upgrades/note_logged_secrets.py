"""Note the stored secrets that the log holds in a form which release 0.1 did not mask, such as a Basic header."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from audit import archive
from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.upgrades.move_credentials import mask_server_output
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.models.exposures import Exposure
from mcpcenter.policy.credentials import SECRET_REFERENCE
from mcpcenter.policy.credentials.connection_settings import extract_settings, find_values
from mcpcenter.policy.masks.logged_secrets import EventRecord, SecretSearch
from mcpcenter.policy.masks.masker import Masker
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.credentials.exposures import format_rotation_advice

BATCH_SIZE = 500
# The center writes these itself. A stored value that equals a tool's name, say, was not exposed by them.
OWN_FIELDS = frozenset({field.name for field in Event._meta.fields} | {"name", "title", "door"})

logger = logging.getLogger(__name__)


def run() -> None:
    unlisted = _unlisted()
    values = {value for _exposure, value in unlisted}
    found = _found_in_log(values)
    masker = Masker(values)
    with log_transaction():
        for server in Server.objects.all():
            mask_server_output(server, masker)
        for exposure, value in unlisted:
            if value in found:
                exposures.add_exposure(exposure, value, by=CENTER_ACTOR)
                logger.warning("A credential needs rotating. %s", format_rotation_advice(exposure))


def _unlisted() -> list[tuple[Exposure, str]]:
    """Return each stored value that is not known to be exposed, with the exposure to note if it turns out to be."""
    places: dict[str, dict[str, str]] = {}
    for server in Server.objects.all():
        own_names = server.personal_secret_names
        for value in find_values(extract_settings(server)):
            for name in set(SECRET_REFERENCE.findall(value.text)) - own_names:
                places.setdefault(name, {"server_name": server.slug, "place": value.place})
    stored = [
        (Exposure(secret_name=name, **places.get(name, {})), text) for name, text in Secret.reveal_matching().items()
    ]
    for own in Credential.objects.select_related("member"):
        stored.append(
            (Exposure(secret_name=own.name, member_id=own.member_id, member_name=str(own.member)), own.reveal())
        )
    listed = {(each.member_id, each.secret_name, each.reveal()) for each in Exposure.objects.all()}
    return [(each, text) for each, text in stored if text and (each.member_id, each.secret_name, text) not in listed]


def _found_in_log(values: set[str]) -> set[str]:
    search = SecretSearch(values)
    records = _contents(chain(_archived_bodies(), _stored_bodies()))
    while search.missing and (batch := list(islice(records, BATCH_SIZE))):
        search.search(batch)
    return values - search.missing


def _archived_bodies() -> Iterator[str]:
    for file in archive.list_files():
        with suppress(*archive.READ_ERRORS):  # Verification reports a damaged file.
            yield from (body for _seq, body, _hash in archive.read_rows(file))


def _stored_bodies() -> Iterator[str]:
    last = 0
    while rows := list(Event.objects.filter(seq__gt=last).order_by("seq").values_list("seq", "body")[:BATCH_SIZE]):
        yield from (body for _seq, body in rows)
        last = rows[-1][0]


def _contents(bodies: Iterable[str]) -> Iterator[EventRecord]:
    decode = msgspec.json.Decoder(EventRecord).decode
    for body in bodies:
        try:
            record = decode(body)
        except ValueError:  # Verification reports an edited event. It must not stop the upgrade.
            continue
        if not str(record.get("kind")).startswith(("secret.", "credential.", "exposure.")):
            yield {field: content for field, content in record.items() if field not in OWN_FIELDS}
