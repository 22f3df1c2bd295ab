"""Finding the member behind a token."""

import re
import time
from contextlib import suppress
from dataclasses import replace

from audit.log import Entry
from mcpcenter.actions import tokens
from mcpcenter.calls.call import CallerRejected
from mcpcenter.calls.language import activate_member_language
from mcpcenter.calls.pipeline import events
from mcpcenter.calls.runtime.batch_commit import LogUnavailable
from mcpcenter.calls.runtime.core import Runtime, run_sync
from mcpcenter.models import Token
from mcpcenter.models.tokens import hash_of
from mcpcenter.policy.addresses import WHOLE
from mcpcenter.policy.decide import caller_fault, token_fault
from mcpcenter.policy.decision import Caller, Code, Reason
from mcpcenter.policy.masking import CENTER_TOKEN
from mcpcenter.policy.words import Json
from mcpcenter.queries.connections import access_of
from mcpcenter.queries.snapshot import Snapshot, current, facts

WELL_FORMED = re.compile(CENTER_TOKEN)


async def authenticate(runtime: Runtime, authorization: str, address: re.Match[str], origin: Json) -> Caller:
    """A host that passes here is checked again, against the committed policy, by whatever it asks for."""
    snapshot, its_hash = runtime.watcher.snapshot, hash_of(text := _bearer(authorization))
    token, access = snapshot.tokens_by_hash.get(its_hash), None
    if token is None:
        access = runtime.accesses.get(its_hash)
        if access is None and WELL_FORMED.fullmatch(text):
            if access := await runtime.database(access_of, its_hash):
                runtime.accesses[its_hash] = access
            snapshot = await runtime.watcher.refresh()
        token = snapshot.tokens.get(access.token_id) if access else snapshot.tokens_by_hash.get(its_hash)
    activate_member_language(snapshot, token.member_id if token else None)
    if token is None:
        raise await _turn_away(runtime, None, _nobody(authorization), origin)
    caller = Caller(token.member_id, token.id, address["role"], bool(address["local"]))
    if access and (caller.is_local or access.path not in (WHOLE, address[0].rstrip("/"))):
        raise await _turn_away(runtime, caller, Code.TOKEN_ELSEWHERE, origin)
    if access and access.expires <= time.time():
        raise CallerRejected(Reason(Code.TOKEN_EXPIRED))  # Its host renews it now, as it does every hour.
    in_any_role = replace(caller, role=None) if caller.role else caller
    if caller_fault(snapshot, in_any_role, facts()):
        await confirm(runtime, in_any_role, origin)
    runtime.used_tokens.add(token.id)
    return caller


async def check_role(runtime: Runtime, caller: Caller, origin: Json) -> None:
    """Turn away a host that has come to the address of a role which its member does not hold."""
    if caller.role and caller_fault(runtime.watcher.snapshot, caller, facts()):
        await confirm(runtime, caller, origin)


async def confirm(runtime: Runtime, caller: Caller, origin: Json) -> Snapshot:
    """The committed policy, if the host still holds under it."""
    snapshot = await runtime.watcher.refresh()
    if fault := caller_fault(snapshot, caller, facts()):
        raise await _turn_away(runtime, caller, fault, origin)
    return snapshot


async def note_connection(runtime: Runtime, caller: Caller, origin: Json) -> None:
    """At most once an hour for each token, since some hosts connect anew for every call."""
    if caller.token_id not in runtime.connected:
        runtime.connected[caller.token_id] = True
        fields = events.caller_fields(runtime.watcher.snapshot, caller) | origin | {"role": caller.role}
        with suppress(LogUnavailable):
            await runtime.recorder.append(Entry("token.connected", fields))


def authenticate_any(authorization: str, origin: Json) -> Token:
    """A live token of any kind, from a thread."""
    snapshot = current()
    known = snapshot.tokens_by_hash.get(hash_of(_bearer(authorization)))
    caller = Caller(known.member_id, known.id, is_local=False) if known else None
    fault = token_fault(snapshot, known, facts()) if known else _nobody(authorization)
    if fault or caller is None:
        raise run_sync(lambda runtime: _turn_away(runtime, caller, fault or Code.TOKEN_UNKNOWN, origin))
    token = Token.objects.select_related("member").get(pk=caller.token_id or 0)
    # A host token's last use says that its host has connected, which a request here does not show.
    if not token.is_host and (token.last_used_at is None or facts().now - token.last_used_at.timestamp() > 60):
        tokens.note_use([token.pk])
    return token


def _bearer(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _nobody(authorization: str) -> Code:
    return Code.TOKEN_UNKNOWN if _bearer(authorization) else Code.TOKEN_MISSING


async def _turn_away(runtime: Runtime, caller: Caller | None, code: Code, origin: Json) -> CallerRejected:
    reason = Reason(code, {"role": (caller.role or "")[:64]} if caller and code is Code.NOT_IN_ROLE else {})
    who = events.caller_fields(runtime.watcher.snapshot, caller) if caller else {}
    await runtime.refusals.record("token.refused", who | origin | {"reason": code, "details": reason.details})
    return CallerRejected(reason)
