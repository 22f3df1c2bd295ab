"""Keeps full results beside the log for a short time, for servers that have `keep_results_minutes`."""

from datetime import timedelta

import msgspec
from django.http import Http404
from django.utils.timezone import now

from audit import keyring
from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions.change_events import record_event
from mcpcenter.models import KeptResult, Server
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.servers.reused_names import is_server_event


def keep_result(started: int, answer: Json, minutes: int) -> None:
    """Store the answer of the call whose `started` event has this number, encrypted."""
    sealed = keyring.seal(msgspec.json.encode(answer), f"result:{started}")
    KeptResult.objects.create(started=started, sealed=sealed, expires_at=now() + timedelta(minutes=minutes))


def read_result(call: Event, *, by: Actor) -> Json:
    """Return a call's kept result, and record who has read it."""
    with log_transaction():
        require_permission(by, Verb.READ_RESULT, call)
        kept = KeptResult.select_unexpired(call.closes).first()
        if kept is None:
            raise Http404
        # The owner of a server that has since taken the name must not learn of this call.
        server = call.server if is_server_event(call, Server.objects.all()) else None
        record_event("result.read", by=by, subject=f"call:{call.seq}", title=str(call), server=server)
    return msgspec.json.decode(keyring.unseal(kept.sealed, f"result:{kept.started}"), type=Json)


def delete_expired() -> None:
    """Delete the results whose time is over."""
    KeptResult.objects.filter(expires_at__lte=now()).delete()
