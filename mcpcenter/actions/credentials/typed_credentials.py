"""Moving credentials out of a server's, channel's or provider's settings and into the secret store."""

import re
from collections import Counter
from functools import cached_property

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.changes import list_changed_fields, record_change
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.rows import write_row
from mcpcenter.models import Channel, Credential, Provider, Secret, Server, Ticket
from mcpcenter.models.base import validate_field_shapes
from mcpcenter.models.exposures import Exposure
from mcpcenter.models.servers import ServerAuth
from mcpcenter.policy.credentials import SECRET_REFERENCE, resolve_references
from mcpcenter.policy.credentials.connection_settings import (
    SettingValue,
    ValueVerdict,
    extract_settings,
    filter_valid_choices,
    find_values,
    flatten_settings,
    replace_values,
)
from mcpcenter.policy.credentials.references import SHARED_MODIFIER, format_reference
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.tools.exposed_names import find_free_name
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.credentials.secret_references import list_rows_using_secrets

MAX_CREDENTIALS = 200
Row = Server | Channel | Provider


class SecretWriter:
    """Stores values under names that mean nothing else yet. One keeper can serve many rows of one recording."""

    def __init__(self, by: Actor) -> None:
        self._by = by

    @cached_property
    def _references(self) -> Counter[str]:
        """How many rows refer to each name. A name may be referred to before it is stored."""
        return Counter(name for row in list_rows_using_secrets() for name in row.secret_names)

    def add_references(self, row: Row) -> None:
        self._references.update(row.secret_names)

    def store(self, row: Row, stored: Row | None, label: str, value: str) -> str:
        """Return the name of a secret that has this value. No secret is ever overwritten."""
        stem = re.sub(r"[^\w.-]+", "-", f"{str(row)[:50]}-{label.lstrip('-/')[:60] or 'secret'}").lower()
        held = stored.secret_names if stored else set()
        alike = {secret.name: secret for secret in Secret.objects.filter(name__startswith=stem)}
        members_names = set(Credential.objects.filter(name__startswith=stem).values_list("name", flat=True))
        typed_names = row.secret_names

        def is_taken(name: str) -> bool:
            secret = alike.get(name)
            has_value = secret is not None and secret.source == Secret.Source.STORED and secret.reveal() == value
            if name in held:
                return not has_value
            if name in members_names or self._references[name] or name in typed_names:
                return True
            return secret is not None and not has_value

        name = find_free_name(stem, is_taken)
        if name not in alike:
            secret = Secret(name=name)
            secret.set_value(value)
            write_row(secret, by=self._by)
        return name


def extract_credentials(row: Row, *, by: Actor, writer: SecretWriter | None = None) -> None:
    """Move any credential that was typed into a row's settings to the store, and refer to it there."""
    validate_field_shapes(row)
    if not by.is_admin:
        return  # Nobody else may set these fields, and what happened next would confirm a guess at a secret.
    writer = writer or SecretWriter(by)
    stored = type(row).objects.filter(pk=row.pk).first() if row.pk else None
    for field in row.credential_fields:
        if (text := getattr(row, field)) and not SECRET_REFERENCE.search(text):
            setattr(row, field, format_reference(writer.store(row, stored, f"{row.audit_name}-{field}", text)))
    if isinstance(row, Provider):
        return
    typed = extract_settings(row) if isinstance(row, Server) else {"proxy": row.proxy}
    earlier = getattr(stored, "treat_as", {})
    values = find_values(typed, earlier | getattr(row, "treat_as", {}))
    if isinstance(row, Server):
        # An earlier choice holds until it is changed, or its value goes.
        changed = {place: verdict for place, verdict in row.treat_as.items() if verdict != earlier.get(place)}
        row.treat_as = filter_valid_choices(earlier, values) | changed
    found = [value for value in values if value.is_secret]
    if len(found) > MAX_CREDENTIALS:
        raise ValidationError(_("It holds more than %(most)d credentials.") % {"most": MAX_CREDENTIALS})
    if found and isinstance(stored, Server):
        _refuse_rotated(stored, found)
        typed_again = {(value.place, value.text) for value in found}
        exposed = [value for value in find_values(extract_settings(stored)) if (value.place, value.text) in typed_again]
        move_exposed_to_store(stored, exposed, writer, by=by)
    unchanged = _unchanged_references(stored) if found and stored else {}
    texts = flatten_settings(typed)

    def reference_for(value: SettingValue) -> str:
        as_typed = texts[value.slot][value.part.start : value.part.end]
        if reference := unchanged.get((value.place, as_typed)):
            return reference
        return format_reference(writer.store(row, stored, value.label, value.text), value.part.filters)

    vars(row).update(replace_values(typed, found, reference_for))
    if isinstance(row, Server) and isinstance(stored, Server):
        exposures.close_rotated_by_edit(row, stored, by=by)


def _unchanged_references(stored: Row) -> dict[tuple[str, str], str]:
    """Return the row's references by their place and by the text that they stand for."""
    revealed = Secret.reveal_matching(name__in=stored.secret_names)
    return {
        (value.place, resolve_references(value.text, revealed)): value.text
        for value in find_values(extract_settings(stored))
        if value.detected is ValueVerdict.REFERENCE and revealed.keys() >= set(SECRET_REFERENCE.findall(value.text))
    }


def _refuse_rotated(server: Server, found: list[SettingValue]) -> None:
    """Keep an old policy file from putting an exposed credential back into use."""
    rotated = Exposure.objects.filter(server_name=server.slug, state=Exposure.State.ROTATED).exclude(secret_name="")
    exposed = {exposure.reveal() for exposure in rotated}
    stored = {
        value.place: value.text
        for value in find_values(extract_settings(server))
        if SECRET_REFERENCE.search(value.text)
    }
    in_use = Secret.reveal_matching(name__in=server.secret_names).values()
    for value in found:
        if value.text in exposed and value.text not in in_use and value.place in stored:
            text = _("%(place)s holds a credential that was exposed and has been replaced. Write %(reference)s there.")
            raise ValidationError({value.slot[0]: text % {"place": value.place, "reference": stored[value.place]}})


def move_exposed_to_store(server: Server, exposed: list[SettingValue], keeper: SecretWriter, *, by: Actor) -> None:
    """Move values that a stored server holds in plain text to the store, and note that they need rotating.

    The server is reached just as before, so its accounts and pending approvals stay valid.
    """
    if not exposed:
        return
    plain = extract_settings(server)
    address = server.address
    before = server.get_recorded_state() | replace_values(plain, exposed, lambda value: MASK)
    shared = [SHARED_MODIFIER] if server.auth == ServerAuth.PERSONAL else []

    def reference_for(value: SettingValue) -> str:
        name = keeper.store(server, server, value.label, value.text)
        exposures.record_exposure(server.slug, value, name, was_handed_out=server.local, by=by)
        return format_reference(name, [*value.part.filters, *shared])

    with log_transaction() as log:
        moved = replace_values(plain, exposed, reference_for)
        vars(server).update(moved)
        server.save(update_fields=list_changed_fields(plain, moved))
        record_change("changed", server, before, server.get_recorded_state(), by=by)
        if Ticket.objects.filter(tool__server=server, address=address).update(address=server.address):
            log.tickets_changed = True
