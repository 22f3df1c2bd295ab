"""Credentials that were once stored in plain text: noting them, and noting that they were rotated or dismissed."""

from audit.log import log_transaction
from mcpcenter.actions.changes import record_change, recorded_change
from mcpcenter.models import Credential, Secret, Server
from mcpcenter.models.exposures import Exposure
from mcpcenter.policy.credentials import SECRET_REFERENCE
from mcpcenter.policy.credentials.connection_settings import SettingValue, extract_settings, find_values
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.credentials.exposures import select_open_exposures


def record_exposure(
    server_name: str, value: SettingValue, secret_name: str, *, was_handed_out: bool, by: Actor
) -> None:
    """Note that the value was exposed, unless that is known already."""
    known = Exposure.objects.filter(server_name=server_name, place=value.place)
    if any(exposure.reveal() == value.text for exposure in known):
        return
    exposure = Exposure(
        server_name=server_name, place=value.place, secret_name=secret_name, was_handed_out=was_handed_out
    )
    add_exposure(exposure, value.text, by=by)


def add_exposure(exposure: Exposure, text: str, *, by: Actor) -> None:
    exposure.set_value(text)
    with log_transaction():
        exposure.save()
        record_change("added", exposure, None, exposure.get_recorded_state(), by=by)


def dismiss_exposure(exposure: Exposure, *, by: Actor) -> None:
    require_permission(by, Verb.CHANGE, exposure)
    _close(exposure, Exposure.State.DISMISSED, by)


def close_rotated_by_secret(secret: Secret | Credential, *, by: Actor) -> None:
    """Count the exposures of a secret as rotated if it now has another value."""
    member_id = secret.member_id if isinstance(secret, Credential) else None
    for exposure in Exposure.objects.filter(state=Exposure.State.OPEN, secret_name=secret.name, member_id=member_id):
        if secret.reveal() not in ("", exposure.reveal()):
            _close(exposure, Exposure.State.ROTATED, by)


def close_rotated_by_edit(server: Server, stored: Server, *, by: Actor) -> None:
    """Count an exposure as rotated if this edit puts another value in its place, and leaves its value nowhere else.

    A value that was replaced before it was known to be exposed stays listed, since nobody was told to revoke it.
    """
    exposures = list(select_open_exposures(by).filter(server_name=server.slug))
    if not exposures:
        return
    _values, used_before = _in_use(stored)
    current, used_now = _in_use(server)
    for exposure in exposures:
        exposed = exposure.reveal()
        is_dropped = any(exposed in text for text in used_before) and not any(exposed in text for text in used_now)
        if is_dropped and current.get(exposure.place):
            _close(exposure, Exposure.State.ROTATED, by)


def _in_use(server: Server) -> tuple[dict[str, str | None], list[str]]:
    """Return the server's values by place, and all texts that it is given."""
    secrets = Secret.reveal_matching(name__in=server.secret_names)
    current = {}
    for value in find_values(extract_settings(server)):
        reference = SECRET_REFERENCE.fullmatch(value.text)
        current[value.place] = secrets.get(reference[1]) if reference else value.text
    return current, [*filter(None, current.values()), *secrets.values()]


def _close(exposure: Exposure, state: Exposure.State, by: Actor) -> None:
    with log_transaction():
        if Exposure.objects.filter(pk=exposure.pk, state=Exposure.State.OPEN).exists():
            with recorded_change(state.value, exposure, by=by):
                exposure.state = state
