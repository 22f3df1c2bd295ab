"""This module moves credentials that were typed into a server's, channel's or provider's settings to the store."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

from django.core.exceptions import ValidationError
from django.db import connection
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.change_events import list_changed_fields, record_change
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.row_writes import write_row
from mcpcenter.models import Channel, Credential, Exposure, Provider, Secret, Server, Ticket
from mcpcenter.models.base import validate_field_shapes
from mcpcenter.models.servers import ServerAuth
from mcpcenter.policy.credentials.connection_settings import (
    ConnectionSettings,
    SettingValue,
    ValueVerdict,
    extract_settings,
    filter_valid_choices,
    find_values,
    flatten_settings,
    prescan_settings,
    replace_values,
)
from mcpcenter.policy.credentials.references import (
    SECRET_REFERENCE,
    SHARED_MODIFIER,
    format_reference,
    resolve_references,
)
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.tools.names_for_hosts import find_free_name
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets

MAX_CREDENTIALS = 200
RowWithSecrets = Server | Channel | Provider


class SecretWriter:
    """A writer stores values under unused names. It can serve many rows of one transaction."""

    def __init__(self, by: Actor) -> None:
        self._by = by

    @cached_property
    def _reference_counts(self) -> Counter[str]:
        """Return how many rows refer to each name. A name may be referred to before it is stored."""
        return Counter(name for row in list_rows_using_secrets() for name in row.secret_names)

    def add_references(self, row: RowWithSecrets) -> None:
        """Count the names that a row refers to as taken, after the row was saved."""
        self._reference_counts.update(row.secret_names)

    def store(self, row: RowWithSecrets, stored: RowWithSecrets | None, label: str, value: str) -> str:
        """Return the name of a secret that has this value, and add one if need be. No secret is ever overwritten."""
        label = label.lstrip("-/")[:60] or "secret"
        stem = re.sub(r"[^\w.-]+", "-", f"{str(row)[:50]}-{label}").lower()
        stored_names = stored.secret_names if stored else set()
        typed_names = row.secret_names
        similar = {secret.name: secret for secret in Secret.objects.filter(name__startswith=stem)}
        personal_names = set(Credential.objects.filter(name__startswith=stem).values_list("name", flat=True))

        def is_taken(name: str) -> bool:
            secret = similar.get(name)
            has_value = secret is not None and secret.source == Secret.Source.STORED and secret.reveal() == value
            if name in stored_names:
                return not has_value
            if name in personal_names or self._reference_counts[name] or name in typed_names:
                return True
            return secret is not None and not has_value

        name = find_free_name(stem, is_taken)
        if name not in similar:
            secret = Secret(name=name)
            secret.set_value(value)
            write_row(secret, by=self._by)
        return name


def prescan_server(server: Server, *, by: Actor) -> AbstractContextManager[None]:
    """Return a context that scans the server's settings for credentials on entry, before the log is locked."""
    if connection.in_atomic_block or not by.is_admin:  # The lock is held already, or nothing will be extracted.
        return nullcontext()
    validate_field_shapes(server)
    return prescan_settings([extract_settings(server)])


def extract_credentials(row: RowWithSecrets, *, by: Actor, writer: SecretWriter | None = None) -> None:
    """Move any credential that was typed into a row's settings to the store, and refer to it there."""
    validate_field_shapes(row)
    if not by.is_admin:
        # Nobody else may set these fields. Going on would tell them whether a guessed value equals a stored secret.
        return
    writer = writer or SecretWriter(by)
    stored = type(row).objects.filter(pk=row.pk).first() if row.pk else None
    for field in row.credential_fields:
        text = getattr(row, field)
        if text and not SECRET_REFERENCE.search(text):
            name = writer.store(row, stored, f"{row.audit_name}-{field}", text)
            setattr(row, field, format_reference(name))
    if isinstance(row, Server):
        _extract_from_server(row, stored if isinstance(stored, Server) else None, writer, by)
    elif isinstance(row, Channel):
        settings = {"proxy": row.proxy}
        _replace_with_references(row, stored, settings, _select_credentials(find_values(settings)), writer)


def _extract_from_server(server: Server, stored: Server | None, writer: SecretWriter, by: Actor) -> None:
    settings = extract_settings(server)
    earlier_choices = stored.treat_as if stored else {}
    values = find_values(settings, earlier_choices | server.treat_as)
    # An earlier choice holds until it is changed, or its value goes.
    new_choices = {place: choice for place, choice in server.treat_as.items() if choice != earlier_choices.get(place)}
    server.treat_as = filter_valid_choices(earlier_choices, values) | new_choices
    credentials = _select_credentials(values)
    if credentials and stored:
        _refuse_rotated(stored, credentials)
        typed = {(value.place, value.text) for value in credentials}
        exposed = [value for value in find_values(extract_settings(stored)) if (value.place, value.text) in typed]
        move_exposed_to_store(stored, exposed, writer, by=by)
    _replace_with_references(server, stored, settings, credentials, writer)
    if stored:
        exposures.close_rotated_by_edit(server, stored, by=by)


def _select_credentials(values: Iterable[SettingValue]) -> list[SettingValue]:
    credentials = [value for value in values if value.is_secret]
    if len(credentials) > MAX_CREDENTIALS:
        raise ValidationError(_("It holds more than %(most)d credentials.") % {"most": MAX_CREDENTIALS})
    return credentials


def _replace_with_references(
    row: RowWithSecrets,
    stored: RowWithSecrets | None,
    settings: ConnectionSettings,
    credentials: list[SettingValue],
    writer: SecretWriter,
) -> None:
    """Put a reference in place of each credential. One that was typed again unchanged keeps its reference."""
    stored_references = _index_references(stored) if credentials and stored else {}
    texts = flatten_settings(settings)

    def build_reference(value: SettingValue) -> str:
        as_typed = texts[value.slot][value.part.start : value.part.end]
        if reference := stored_references.get((value.place, as_typed)):
            return reference
        return format_reference(writer.store(row, stored, value.label, value.text), value.part.filters)

    vars(row).update(replace_values(settings, credentials, build_reference))


def _index_references(stored: RowWithSecrets) -> dict[tuple[str, str], str]:
    """Return the row's references by their place and by the text that they stand for."""
    secrets = Secret.reveal_matching(name__in=stored.secret_names)
    return {
        (value.place, resolve_references(value.text, secrets)): value.text
        for value in find_values(extract_settings(stored))
        if value.detected is ValueVerdict.REFERENCE and secrets.keys() >= set(SECRET_REFERENCE.findall(value.text))
    }


def _refuse_rotated(server: Server, credentials: list[SettingValue]) -> None:
    """Keep an old policy file from putting an exposed credential back into use."""
    rotated = Exposure.objects.filter(server_name=server.slug, state=Exposure.State.ROTATED).exclude(secret_name="")
    exposed = {exposure.reveal() for exposure in rotated}
    stored_values = find_values(extract_settings(server))
    references = {value.place: value.text for value in stored_values if SECRET_REFERENCE.search(value.text)}
    in_use = Secret.reveal_matching(name__in=server.secret_names).values()
    for value in credentials:
        if value.text in exposed and value.text not in in_use and value.place in references:
            text = _("%(place)s holds a credential that was exposed and has been replaced. Write %(reference)s there.")
            raise ValidationError({value.slot[0]: text % {"place": value.place, "reference": references[value.place]}})


def move_exposed_to_store(server: Server, exposed: list[SettingValue], writer: SecretWriter, *, by: Actor) -> None:
    """Move values that a stored server holds in plain text to the store, and record that they need rotating.

    The server is reached just as before, so its accounts and pending approvals stay valid.
    """
    if not exposed:
        return
    plain = extract_settings(server)
    address_before = server.address
    before = server.get_recorded_state() | replace_values(plain, exposed, lambda value: MASK)
    modifiers = [SHARED_MODIFIER] if server.auth == ServerAuth.PERSONAL else []

    def build_reference(value: SettingValue) -> str:
        name = writer.store(server, server, value.label, value.text)
        exposures.record_exposure(server.slug, value, name, was_handed_out=server.local, by=by)
        return format_reference(name, [*value.part.filters, *modifiers])

    with log_transaction() as log:
        moved = replace_values(plain, exposed, build_reference)
        vars(server).update(moved)
        server.save(update_fields=list_changed_fields(plain, moved))
        record_change("changed", server, before, server.get_recorded_state(), by=by)
        if Ticket.objects.filter(tool__server=server, address=address_before).update(address=server.address):
            log.tickets_changed = True
