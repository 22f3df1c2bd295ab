"""Move the credentials that servers hold in plain text to the store, and note all that the log has seen."""

import logging
from typing import cast

from django.db.models import CharField

from audit.log import recording
from audit.models import Event
from mcpcenter.actions import exposures
from mcpcenter.actions.changes import recorded_change
from mcpcenter.actions.lifting import SecretKeeper, move_out
from mcpcenter.models import Activity, Health, Secret, Server
from mcpcenter.models.secrets import LONGEST_SECRET, Exposure
from mcpcenter.models.servers import Auth
from mcpcenter.policy.credentials.references import reference_to
from mcpcenter.policy.credentials.values import Value, Verdict, replaced, settings_of, texts_of, values_in, with_texts
from mcpcenter.policy.masking import MASK, Masker
from mcpcenter.queries.actor import CENTER
from mcpcenter.queries.exposures import SERVER_CHANGES, advice_on, to_rotate

logger = logging.getLogger(__name__)


def run() -> None:
    with recording():
        keeper = SecretKeeper(CENTER)
        for server in Server.objects.all():
            _move_from(server, keeper)
        _note_former_values()
        for server in Server.objects.all():
            exposed = Exposure.objects.filter(server_name=server.slug)
            mask_output(server, Masker(exposure.reveal() for exposure in exposed))
    for exposure in to_rotate(CENTER):
        logger.warning("A credential needs rotating. %s", advice_on(exposure))


def _move_from(server: Server, keeper: SecretKeeper) -> None:
    found = [value for value in values_in(settings_of(server), server.treat_as) if value.is_secret]
    staying = [value for value in found if not _can_move(server, value)]
    move_out(server, [value for value in found if value not in staying], keeper, by=CENTER)
    if staying:  # They are marked as settings, or the server could not be saved again.
        with recorded_change("changed", server, by=CENTER):
            server.treat_as |= {value.place: Verdict.SETTING.value for value in staying}
        for value in staying:
            exposures.note(server.slug, value, "", was_handed_out=server.local, by=CENTER)


def _can_move(server: Server, value: Value) -> bool:
    is_oauth_url = value.slot[0] == "url" and server.auth in (Auth.CLIENT, Auth.OAUTH)
    return len(value.text) <= LONGEST_SECRET and not is_oauth_url and _has_room(server, value.slot[0])


def _has_room(server: Server, field: str) -> bool:
    """Return whether the field's column is long enough for references in place of its credentials."""
    if field not in ("url", "proxy"):
        return True
    settings = {field: getattr(server, field)}
    found = [value for value in values_in(settings) if value.is_secret]
    moved = replaced(settings, found, lambda value: reference_to(f"{server}-{value.label}-999|url-light|shared"))
    return len(moved[field]) <= (cast("CharField[str, str]", Server._meta.get_field(field)).max_length or 0)


def _note_former_values() -> None:
    """Note the credentials that only the log still holds, because a server was edited or deleted."""
    names = {value: name for name, value in Secret.revealed().items()}
    local: dict[str, bool] = {}
    for event in Event.objects.filter(subject__isnull=False, kind__in=SERVER_CHANGES).order_by("seq"):
        slug = event.record["title"]
        for state in filter(None, (event.record.get("before"), event.record.get("after"))):
            local[slug] = state.get("local", local.get(slug, False))
            # This step's own events have masks, which are not values.
            texts = {slot: text.replace(MASK, reference_to("masked")) for slot, text in texts_of(state).items()}
            for value in values_in(with_texts(state, texts), state.get("treat_as")):
                if value.is_secret:
                    exposures.note(slug, value, names.get(value.text, ""), was_handed_out=local[slug], by=CENTER)


def mask_output(server: Server, masker: Masker) -> None:
    """Mask the credentials that were missed in what the server printed or answered."""
    if not masker.secrets:
        return
    for health in Health.objects.filter(server=server).exclude(detail=""):
        Health.objects.filter(pk=health.pk).update(detail=masker.text(health.detail))
    for activity in Activity.objects.filter(server=server):
        Activity.objects.filter(pk=activity.pk).update(output=masker.text(activity.output))
