"""Prepares a call's arguments for the audit log: masked, cut to size, and with a digest that identifies the call."""

from dataclasses import dataclass
from hashlib import blake2b

import msgspec

from audit import keyring
from audit.models import Key
from mcpcenter.calls.call import Call
from mcpcenter.policy.masks import secret_arguments
from mcpcenter.policy.snapshot import Tool
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

MAX_RECORDED_BYTES = 16 << 10


@dataclass(slots=True)
class RecordedArguments:
    """Holds what the log keeps of a call's arguments."""

    size: int  # Of the exact arguments, as JSON.
    digest: str  # Equal for identical calls by one member.
    text: bytes  # The masked arguments as JSON, or the beginning of that.
    is_masked: bool
    is_cut: bool


def prepare_arguments(snapshot: CenterSnapshot, call: Call, tool: Tool | None) -> RecordedArguments:
    """Return a call's arguments as they are recorded. There is no tool for a call that names an unknown one."""
    exact = msgspec.json.encode(call.arguments, order="sorted")
    without_secret_arguments, _hidden = secret_arguments.mask_secret_arguments(call.arguments, tool)
    masked = snapshot.masker.mask_value(without_secret_arguments, exact)
    for server in _list_receiving_servers(tool):
        masked = snapshot.get_masker(server, call.caller.member_id).mask_value(masked, exact)
    text = msgspec.json.encode(masked)
    return RecordedArguments(
        size=len(exact),
        digest=_compute_digest(call, tool, exact),
        text=text[:MAX_RECORDED_BYTES],
        is_masked=masked != call.arguments,
        is_cut=len(text) > MAX_RECORDED_BYTES,
    )


def _compute_digest(call: Call, tool: Tool | None, arguments: bytes) -> str:
    """Return the digest of member, tool and arguments. Stored tickets are found by it, so its input is a format."""
    tool_id = tool.id if tool else 0
    run_digest = call.step.run_digest if call.step else ""
    prefix = f"{call.caller.member_id} {tool_id} {call.auxiliary_method} {run_digest}".encode()
    # It is keyed, or it would let a reader of the log guess at a masked password.
    key = keyring.get_first_key(Key.Purpose.CHAIN)
    return blake2b(prefix + arguments, key=key, digest_size=16, person=b"arguments").hexdigest()


def _list_receiving_servers(tool: Tool | None) -> list[str]:
    """Return the servers that the arguments may reach. A skill's inputs may go to any of its steps."""
    if tool is None:
        return []
    if tool.skill:
        return [step.tool.server.slug for step in tool.skill.steps if step.tool]
    return [tool.server.slug]
