"""Builds the event fields that say who made a request and from where."""

import msgspec

from mcpcenter.calls.call import Call, Origin
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


def describe_request(snapshot: CenterSnapshot, caller: Caller | None, origin: Origin) -> Json:
    """Return the fields for a request. It has no caller if its token is missing or unknown."""
    origin_fields: Json = msgspec.to_builtins(origin)
    if caller is None:
        return origin_fields
    member = snapshot.members.get(caller.member_id)
    token = snapshot.tokens.get(caller.token_id or 0)
    return {
        "actor": member and member.name,
        "actor_id": caller.member_id,
        "token": token and token.label,
        "token_id": caller.token_id,
        **origin_fields,
    }


def describe_caller(snapshot: CenterSnapshot, call: Call) -> Json:
    """Return the fields for a call's request, with those of its skill's run if it is a step."""
    fields = describe_request(snapshot, call.caller, call.origin)
    if call.step:
        fields |= msgspec.to_builtins(call.step)
    return fields
