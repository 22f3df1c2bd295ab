"""This module tracks credentials that were once stored in plain text, until they are rotated or dismissed."""

from audit.log import log_transaction
from mcpcenter.actions.change_events import record_change, recorded_change
from mcpcenter.models import Credential, Exposure, Secret, Server
from mcpcenter.policy.credentials.connection_settings import SettingValue, extract_settings, find_values
from mcpcenter.policy.credentials.references import SECRET_REFERENCE
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.credentials.exposures import select_open_exposures


def record_exposure(
    server_name: str, value: SettingValue, secret_name: str, *, was_handed_out: bool, by: Actor
) -> None:
    """Record that a value in a server's settings was exposed, unless that is known already."""
    known = Exposure.objects.filter(server_name=server_name, place=value.place)
    if any(exposure.reveal() == value.text for exposure in known):
        return
    exposure = Exposure(
        server_name=server_name, place=value.place, secret_name=secret_name, was_handed_out=was_handed_out
    )
    add_exposure(exposure, value.text, by=by)


def add_exposure(exposure: Exposure, text: str, *, by: Actor) -> None:
    """Save a new exposure with the exposed text, encrypted."""
    exposure.set_value(text)
    with log_transaction():
        exposure.save()
        record_change("added", exposure, None, exposure.get_recorded_state(), by=by)


def dismiss_exposure(exposure: Exposure, *, by: Actor) -> None:
    require_permission(by, Verb.CHANGE, exposure)
    _close_exposure(exposure, Exposure.State.DISMISSED, by)


def close_rotated_by_secret(secret: Secret | Credential, *, by: Actor) -> None:
    """Count the exposures of a secret as rotated if it now has another value."""
    member_id = secret.member_id if isinstance(secret, Credential) else None
    for exposure in Exposure.objects.filter(state=Exposure.State.OPEN, secret_name=secret.name, member_id=member_id):
        if secret.reveal() not in ("", exposure.reveal()):
            _close_exposure(exposure, Exposure.State.ROTATED, by)


def close_rotated_by_edit(server: Server, stored: Server, *, by: Actor) -> None:
    """Count an exposure as rotated if this edit puts another value in its place, and leaves its value nowhere else.

    A value that was replaced before it was known to be exposed stays listed, since nobody was told to revoke it.
    """
    exposures = list(select_open_exposures(by).filter(server_name=server.slug))
    if not exposures:
        return
    _values_before, texts_before = _resolve_values(stored)
    values_now, texts_now = _resolve_values(server)
    for exposure in exposures:
        exposed = exposure.reveal()
        was_used = any(exposed in text for text in texts_before)
        is_used = any(exposed in text for text in texts_now)
        if was_used and not is_used and values_now.get(exposure.place):
            _close_exposure(exposure, Exposure.State.ROTATED, by)


def _resolve_values(server: Server) -> tuple[dict[str, str | None], list[str]]:
    """Return the server's values by place, with references resolved, and all texts that it is given."""
    secrets = Secret.reveal_matching(name__in=server.secret_names)
    values = {}
    for value in find_values(extract_settings(server)):
        reference = SECRET_REFERENCE.fullmatch(value.text)
        values[value.place] = secrets.get(reference[1]) if reference else value.text
    return values, [*filter(None, values.values()), *secrets.values()]


def _close_exposure(exposure: Exposure, state: Exposure.State, by: Actor) -> None:
    still_open = Exposure.objects.filter(pk=exposure.pk, state=Exposure.State.OPEN)
    if not still_open.exists():  # None is ever opened again, so this answer needs no lock.
        return
    with log_transaction():
        if still_open.exists():
            with recorded_change(state.value, exposure, by=by):
                exposure.state = state
