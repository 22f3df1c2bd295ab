"""Move the credentials that servers hold in plain text to the store, and note all that the log has seen."""

import logging
from typing import cast

from django.db.models import CharField

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.credentials import exposures
from mcpcenter.actions.credentials.typed_credentials import SecretWriter, move_exposed_to_store
from mcpcenter.models import Activity, Health, Secret, Server
from mcpcenter.models.exposures import Exposure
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
        keeper = SecretWriter(CENTER_ACTOR)
        for server in Server.objects.all():
            _move_from(server, keeper)
        _note_former_values()
        for server in Server.objects.all():
            exposed = Exposure.objects.filter(server_name=server.slug)
            mask_server_output(server, Masker(exposure.reveal() for exposure in exposed))
    for exposure in select_open_exposures(CENTER_ACTOR):
        logger.warning("A credential needs rotating. %s", format_rotation_advice(exposure))


def _move_from(server: Server, keeper: SecretWriter) -> None:
    found = [value for value in find_values(extract_settings(server), server.treat_as) if value.is_secret]
    staying = [value for value in found if not _can_move(server, value)]
    move_exposed_to_store(server, [value for value in found if value not in staying], keeper, by=CENTER_ACTOR)
    if staying:  # They are marked as settings, or the server could not be saved again.
        with recorded_change("changed", server, by=CENTER_ACTOR):
            server.treat_as |= {value.place: ValueVerdict.SETTING.value for value in staying}
        for value in staying:
            exposures.record_exposure(server.slug, value, "", was_handed_out=server.local, by=CENTER_ACTOR)


def _can_move(server: Server, value: SettingValue) -> bool:
    is_oauth_url = value.slot[0] == "url" and server.auth in (ServerAuth.CLIENT, ServerAuth.OAUTH)
    return len(value.text) <= MAX_SECRET_LENGTH and not is_oauth_url and _has_room(server, value.slot[0])


def _has_room(server: Server, field: str) -> bool:
    """Return whether the field's column is long enough for references in place of its credentials."""
    if field not in ("url", "proxy"):
        return True
    settings = {field: getattr(server, field)}
    found = [value for value in find_values(settings) if value.is_secret]
    moved = replace_values(
        settings, found, lambda value: format_reference(f"{server}-{value.label}-999|url-light|shared")
    )
    return len(moved[field]) <= (cast("CharField[str, str]", Server._meta.get_field(field)).max_length or 0)


def _note_former_values() -> None:
    """Note the credentials that only the log still holds, because a server was edited or deleted."""
    names = {value: name for name, value in Secret.reveal_matching().items()}
    local: dict[str, bool] = {}
    for event in Event.objects.filter(subject__isnull=False, kind__in=SERVER_CHANGE_KINDS).order_by("seq"):
        slug = event.record["title"]
        for state in filter(None, (event.record.get("before"), event.record.get("after"))):
            local[slug] = state.get("local", local.get(slug, False))
            # This step's own events have masks, which are not values.
            texts = {
                slot: text.replace(MASK, format_reference("masked")) for slot, text in flatten_settings(state).items()
            }
            for value in find_values(replace_texts(state, texts), state.get("treat_as")):
                if value.is_secret:
                    exposures.record_exposure(
                        slug, value, names.get(value.text, ""), was_handed_out=local[slug], by=CENTER_ACTOR
                    )


def mask_server_output(server: Server, masker: Masker) -> None:
    """Mask the credentials that were missed in what the server printed or answered."""
    if not masker.secrets:
        return
    for health in Health.objects.filter(server=server).exclude(detail=""):
        Health.objects.filter(pk=health.pk).update(detail=masker.mask_text(health.detail))
    for activity in Activity.objects.filter(server=server):
        Activity.objects.filter(pk=activity.pk).update(output=masker.mask_text(activity.output))
