"""What the log keeps of a call."""

import os
import re
from hashlib import blake2b

import msgspec

from audit import keyring
from audit.models import Key
from mcpcenter.calls.call import Call
from mcpcenter.policy import secret_arguments
from mcpcenter.policy.decision import Caller, Decision
from mcpcenter.policy.masking import MASK
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Json
from mcpcenter.queries.snapshot import Snapshot

KEPT_ARGUMENT_BYTES = 16 << 10
LONGEST_NAME = 200
LONGEST_SUMMARY = 200
SUMMARY_MARGIN = 20  # So that a word at which the summary is cut can still be recognised.
TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


def trace_id(traceparent: object = None) -> str:
    given = TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None
    return given[1] if given else os.urandom(16).hex()


def caller_fields(snapshot: Snapshot, caller: Caller) -> Json:
    member = snapshot.members.get(caller.member_id)
    token = snapshot.tokens.get(caller.token_id or 0)
    return {
        "actor": member and member.name,
        "actor_id": caller.member_id,
        "token": token and token.label,
        "token_id": caller.token_id,
    }


def call_fields(snapshot: Snapshot, call: Call, tool: Tool | None, decision: Decision) -> Json:
    fields = caller_fields(snapshot, call.caller) | call.origin
    fields["name"] = tool.exposed_name if tool else snapshot.masker.text(call.name)[:LONGEST_NAME]
    if tool:
        fields |= {"type": tool.kind, "server": tool.server.slug, "tool": tool.name, "grade": tool.grade}
    fields |= {"decision": decision.verdict, "reason": decision.reason.code}
    if call.aside:
        fields["method"] = call.aside
    if decision.reason.details:
        fields["details"] = snapshot.masker.value(decision.reason.details)
    if decision.source:
        fields[type(decision.source).__name__.lower()] = decision.source.id
    if call.caller.role:
        fields["role"] = call.caller.role
    return fields | _argument_fields(snapshot, call, tool)


def _argument_fields(snapshot: Snapshot, call: Call, tool: Tool | None) -> Json:
    exact = msgspec.json.encode(call.arguments, order="sorted")
    # Keyed, or the digest would let a reader of the log guess at a masked password.
    whose = (
        f"{call.caller.member_id} {tool.id if tool else 0} {call.aside} {call.origin.get('run_digest', '')}".encode()
    )
    key = keyring.first(Key.Purpose.CHAIN)
    digest = blake2b(whose + exact, key=key, digest_size=16, person=b"arguments").hexdigest()
    fields: Json = {"arguments_size": len(exact), "arguments_digest": digest}
    masked = snapshot.masker.value(secret_arguments.hide(call.arguments, tool)[0], exact)
    # A skill's inputs may go to any of its steps' servers.
    for used in filter(None, [step.tool for step in tool.skill.steps] if tool and tool.skill else [tool]):
        masked = snapshot.masker_for(used.server.slug, call.caller.member_id).value(masked, exact)
    if masked != call.arguments:
        fields["arguments_masked"] = True
    text = msgspec.json.encode(masked)
    if len(text) <= KEPT_ARGUMENT_BYTES:
        return fields | {"arguments": msgspec.Raw(text)}
    return fields | {"arguments": text[:KEPT_ARGUMENT_BYTES].decode(errors="ignore"), "arguments_cut": True}


def summary(snapshot: Snapshot, answer: Json, call: Call, tool: Tool, fields: Json) -> str:
    """Return what the log keeps of an answer. That is nothing if it repeats an argument that was not recorded."""
    text = _beginning(snapshot, answer)
    if "textbox" in text:
        text = secret_arguments.without_filled_fields(text)
    if "arguments_masked" in fields and secret_arguments.echoes(text, secret_arguments.hide(call.arguments, tool)[1]):
        return MASK
    return text[:LONGEST_SUMMARY]


def _beginning(snapshot: Snapshot, answer: Json) -> str:
    """Return the start of an answer's first text, or else the types of its parts."""
    match answer:
        case {"error": {"message": str(text)}} | {"result": {"content": [{"text": str(text)}, *_]}}:
            return str(snapshot.masker.value(text[: LONGEST_SUMMARY * 20]))[: LONGEST_SUMMARY + SUMMARY_MARGIN]
        case {"result": {"contents": [{"text": str(text)}, *_]}}:
            return _beginning(snapshot, {"error": {"message": text}})
        case {"result": {"content": list(parts)}}:
            return " ".join(f"[{part.get('type')}]" for part in parts[:9] if isinstance(part, dict))[:LONGEST_SUMMARY]
    return ""
