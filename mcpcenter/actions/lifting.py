"""Moving credentials out of a server's, channel's or provider's settings and into the secret store."""

import re
from collections import Counter
from functools import cached_property

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import exposures
from mcpcenter.actions.changes import differing, record_change
from mcpcenter.actions.rows import write
from mcpcenter.models import Channel, Credential, Provider, Secret, Server, Ticket
from mcpcenter.models.base import check_forms
from mcpcenter.models.secrets import Exposure
from mcpcenter.models.servers import Auth
from mcpcenter.policy.credentials import REFERENCE, resolve
from mcpcenter.policy.credentials.references import SHARED, reference_to
from mcpcenter.policy.credentials.values import (
    Value,
    Verdict,
    possible_choices,
    replaced,
    settings_of,
    texts_of,
    values_in,
)
from mcpcenter.policy.masking import MASK
from mcpcenter.policy.names import numbered
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.secrets import rows_using_secrets

MAX_CREDENTIALS = 200
Row = Server | Channel | Provider


class SecretKeeper:
    """Stores values under names that mean nothing else yet. One keeper can serve many rows of one recording."""

    def __init__(self, by: Actor) -> None:
        self._by = by

    @cached_property
    def _references(self) -> Counter[str]:
        """How many rows refer to each name. A name may be referred to before it is stored."""
        return Counter(name for row in rows_using_secrets() for name in row.secret_names)

    def note_saved(self, row: Row) -> None:
        self._references.update(row.secret_names)

    def keep(self, row: Row, stored: Row | None, label: str, value: str) -> str:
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

        name = numbered(stem, is_taken)
        if name not in alike:
            secret = Secret(name=name)
            secret.set_value(value)
            write(secret, by=self._by)
        return name


def lift_credentials(row: Row, *, by: Actor, keeper: SecretKeeper | None = None) -> None:
    """Move any credential that was typed into a row's settings to the store, and refer to it there."""
    check_forms(row)
    if not by.is_admin:
        return  # Nobody else may set these fields, and what happened next would confirm a guess at a secret.
    keeper = keeper or SecretKeeper(by)
    stored = type(row).objects.filter(pk=row.pk).first() if row.pk else None
    for field in row.opaque:
        if (text := getattr(row, field)) and not REFERENCE.search(text):
            setattr(row, field, reference_to(keeper.keep(row, stored, f"{row.audit_name}-{field}", text)))
    if isinstance(row, Provider):
        return
    typed = settings_of(row) if isinstance(row, Server) else {"proxy": row.proxy}
    earlier = getattr(stored, "treat_as", {})
    values = values_in(typed, earlier | getattr(row, "treat_as", {}))
    if isinstance(row, Server):
        # An earlier choice holds until it is changed, or its value goes.
        changed = {place: verdict for place, verdict in row.treat_as.items() if verdict != earlier.get(place)}
        row.treat_as = possible_choices(earlier, values) | changed
    found = [value for value in values if value.is_secret]
    if len(found) > MAX_CREDENTIALS:
        raise ValidationError(_("It holds more than %(most)d credentials.") % {"most": MAX_CREDENTIALS})
    if found and isinstance(stored, Server):
        _refuse_rotated(stored, found)
        typed_again = {(value.place, value.text) for value in found}
        exposed = [value for value in values_in(settings_of(stored)) if (value.place, value.text) in typed_again]
        move_out(stored, exposed, keeper, by=by)
    unchanged = _unchanged_references(stored) if found and stored else {}
    texts = texts_of(typed)

    def reference_for(value: Value) -> str:
        as_typed = texts[value.slot][value.part.start : value.part.end]
        if reference := unchanged.get((value.place, as_typed)):
            return reference
        return reference_to(keeper.keep(row, stored, value.label, value.text), value.part.filters)

    vars(row).update(replaced(typed, found, reference_for))
    if isinstance(row, Server) and isinstance(stored, Server):
        exposures.note_new_settings(row, stored, by=by)


def _unchanged_references(stored: Row) -> dict[tuple[str, str], str]:
    """Return the row's references by their place and by the text that they stand for."""
    revealed = Secret.revealed(name__in=stored.secret_names)
    return {
        (value.place, resolve(value.text, revealed)): value.text
        for value in values_in(settings_of(stored))
        if value.detected is Verdict.REFERENCE and revealed.keys() >= set(REFERENCE.findall(value.text))
    }


def _refuse_rotated(server: Server, found: list[Value]) -> None:
    """Keep an old policy file from putting an exposed credential back into use."""
    rotated = Exposure.objects.filter(server_name=server.slug, state=Exposure.State.ROTATED).exclude(secret_name="")
    exposed = {exposure.reveal() for exposure in rotated}
    stored = {value.place: value.text for value in values_in(settings_of(server)) if REFERENCE.search(value.text)}
    in_use = Secret.revealed(name__in=server.secret_names).values()
    for value in found:
        if value.text in exposed and value.text not in in_use and value.place in stored:
            text = _("%(place)s holds a credential that was exposed and has been replaced. Write %(reference)s there.")
            raise ValidationError({value.slot[0]: text % {"place": value.place, "reference": stored[value.place]}})


def move_out(server: Server, exposed: list[Value], keeper: SecretKeeper, *, by: Actor) -> None:
    """Move values that a stored server holds in plain text to the store, and note that they need rotating.

    The server is reached just as before, so its accounts and pending approvals stay valid.
    """
    if not exposed:
        return
    plain = settings_of(server)
    address = server.address
    before = server.recorded_state() | replaced(plain, exposed, lambda value: MASK)
    shared = [SHARED] if server.auth == Auth.PERSONAL else []

    def reference_for(value: Value) -> str:
        name = keeper.keep(server, server, value.label, value.text)
        exposures.note(server.slug, value, name, was_handed_out=server.local, by=by)
        return reference_to(name, [*value.part.filters, *shared])

    with recording() as log:
        moved = replaced(plain, exposed, reference_for)
        vars(server).update(moved)
        server.save(update_fields=differing(plain, moved))
        record_change("changed", server, before, server.recorded_state(), by=by)
        if Ticket.objects.filter(tool__server=server, address=address).update(address=server.address):
            log.tickets_changed = True
