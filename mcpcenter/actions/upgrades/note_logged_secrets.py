"""Note the stored secrets that the log holds in a form which release 0.1 did not mask, such as a Basic header."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from audit import archive
from audit.log import recording
from audit.models import Event
from mcpcenter.actions import exposures
from mcpcenter.actions.upgrades.move_credentials import mask_output
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.models.secrets import Exposure
from mcpcenter.policy.credentials import REFERENCE
from mcpcenter.policy.credentials.traces import Record, SecretSearch
from mcpcenter.policy.credentials.values import settings_of, values_in
from mcpcenter.policy.masking import Masker
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.exposures import advice_on

BATCH_SIZE = 500
# The center writes these itself. A stored value that equals a tool's name, say, was not exposed by them.
OWN_FIELDS = frozenset({field.name for field in Event._meta.fields} | {"name", "title", "door"})

logger = logging.getLogger(__name__)


def run() -> None:
    unlisted = _unlisted()
    values = {value for _exposure, value in unlisted}
    found = _found_in_log(values)
    masker = Masker(values)
    with recording():
        for server in Server.objects.all():
            mask_output(server, masker)
        for exposure, value in unlisted:
            if value in found:
                exposures.add(exposure, value, by=CENTER)
                logger.warning("A credential needs rotating. %s", advice_on(exposure))


def _unlisted() -> list[tuple[Exposure, str]]:
    """Return each stored value that is not known to be exposed, with the exposure to note if it turns out to be."""
    places: dict[str, dict[str, str]] = {}
    for server in Server.objects.all():
        own_names = server.own_names
        for value in values_in(settings_of(server)):
            for name in set(REFERENCE.findall(value.text)) - own_names:
                places.setdefault(name, {"server_name": server.slug, "place": value.place})
    stored = [(Exposure(secret_name=name, **places.get(name, {})), text) for name, text in Secret.revealed().items()]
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
        search.look_in(batch)
    return values - search.missing


def _archived_bodies() -> Iterator[str]:
    for file in archive.files():
        with suppress(*archive.DAMAGE):  # Verification reports a damaged file.
            yield from (body for _seq, body, _hash in archive.read(file))


def _stored_bodies() -> Iterator[str]:
    last = 0
    while rows := list(Event.objects.filter(seq__gt=last).order_by("seq").values_list("seq", "body")[:BATCH_SIZE]):
        yield from (body for _seq, body in rows)
        last = rows[-1][0]


def _contents(bodies: Iterable[str]) -> Iterator[Record]:
    decode = msgspec.json.Decoder(Record).decode
    for body in bodies:
        try:
            record = decode(body)
        except ValueError:  # Verification reports an edited event. It must not stop the upgrade.
            continue
        if not str(record.get("kind")).startswith(("secret.", "credential.", "exposure.")):
            yield {field: content for field, content in record.items() if field not in OWN_FIELDS}
