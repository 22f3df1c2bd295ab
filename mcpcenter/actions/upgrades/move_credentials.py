"""This step moves servers' plain-text credentials to the store, and records all in the log as exposed."""

import logging
from typing import cast

from django.db.models import CharField

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.change_events import RowState, recorded_change
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.credentials.typed_credentials import SecretWriter, move_exposed_to_store
from mcpcenter.models import Activity, Exposure, Health, Secret, Server
from mcpcenter.models.secrets import MAX_SECRET_LENGTH
from mcpcenter.models.servers import ServerAuth
from mcpcenter.policy.credentials.connection_settings import (
    SettingValue,
    ValueVerdict,
    extract_settings,
    find_values,
    flatten_settings,
    replace_texts,
    replace_values,
)
from mcpcenter.policy.credentials.references import format_reference
from mcpcenter.policy.masks.masker import MASK, Masker
from mcpcenter.queries.audit_log.credential_masking import SERVER_CHANGE_KINDS
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures

logger = logging.getLogger(__name__)


def run() -> None:
    with log_transaction():
        writer = SecretWriter(CENTER_ACTOR)
        for server in Server.objects.all():
            _move_credentials(server, writer)
        _record_former_values()
        for server in Server.objects.all():
            exposed = Exposure.objects.filter(server_name=server.slug)
            mask_server_output(server, Masker(exposure.reveal() for exposure in exposed))
    for exposure in select_open_exposures(CENTER_ACTOR):
        logger.warning("A credential needs rotating. %s", format_rotation_advice(exposure))


def _move_credentials(server: Server, writer: SecretWriter) -> None:
    """Move the server's credentials to the store. Those that cannot be moved are only recorded as exposed."""
    credentials = [value for value in find_values(extract_settings(server), server.treat_as) if value.is_secret]
    unmovable = [value for value in credentials if not _can_move(server, value)]
    move_exposed_to_store(server, [value for value in credentials if value not in unmovable], writer, by=CENTER_ACTOR)
    if unmovable:  # They are marked as settings, or the server could not be saved again.
        with recorded_change("changed", server, by=CENTER_ACTOR):
            server.treat_as |= {value.place: ValueVerdict.SETTING.value for value in unmovable}
        for value in unmovable:
            exposures.record_exposure(server.slug, value, "", was_handed_out=server.local, by=CENTER_ACTOR)


def _can_move(server: Server, value: SettingValue) -> bool:
    """Return whether the value fits the store, and its place can take a reference."""
    is_oauth_url = value.slot[0] == "url" and server.auth in (ServerAuth.CLIENT, ServerAuth.OAUTH)
    return len(value.text) <= MAX_SECRET_LENGTH and not is_oauth_url and _has_room(server, value.slot[0])


def _has_room(server: Server, field: str) -> bool:
    """Return whether the field's column is long enough for references in place of its credentials."""
    if field not in ("url", "proxy"):
        return True
    settings = {field: getattr(server, field)}
    credentials = [value for value in find_values(settings) if value.is_secret]
    moved = replace_values(
        settings, credentials, lambda value: format_reference(f"{server}-{value.label}-999|url-light|shared")
    )
    column = cast("CharField[str, str]", Server._meta.get_field(field))
    return len(moved[field]) <= (column.max_length or 0)


def _record_former_values() -> None:
    """Record as exposed the credentials that only the log still holds, because a server was edited or deleted."""
    secret_names = {value: name for name, value in Secret.reveal_matching().items()}
    is_local: dict[str, bool] = {}
    for event in Event.objects.filter(subject__isnull=False, kind__in=SERVER_CHANGE_KINDS).order_by("seq"):
        slug = event.record["title"]
        for state in filter(None, (event.record.get("before"), event.record.get("after"))):
            is_local[slug] = state.get("local", is_local.get(slug, False))
            for value in _find_logged_credentials(state):
                secret_name = secret_names.get(value.text, "")
                exposures.record_exposure(slug, value, secret_name, was_handed_out=is_local[slug], by=CENTER_ACTOR)


def _find_logged_credentials(state: RowState) -> list[SettingValue]:
    # This step's own events have masks, which are not values.
    texts = {slot: text.replace(MASK, format_reference("masked")) for slot, text in flatten_settings(state).items()}
    return [value for value in find_values(replace_texts(state, texts), state.get("treat_as")) if value.is_secret]


def mask_server_output(server: Server, masker: Masker) -> None:
    """Mask the credentials that were missed in what the server printed or answered."""
    if not masker.secrets:
        return
    for health in Health.objects.filter(server=server).exclude(detail=""):
        Health.objects.filter(pk=health.pk).update(detail=masker.mask_text(health.detail))
    for activity in Activity.objects.filter(server=server):
        Activity.objects.filter(pk=activity.pk).update(output=masker.mask_text(activity.output))
