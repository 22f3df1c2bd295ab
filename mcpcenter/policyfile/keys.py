"""The keys that stand for a table's own fields. Reading and writing both go by these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db import models

from mcpcenter.models.servers import OAUTH_FIELDS, Auth
from mcpcenter.policy.limits import PERIODS, Each
from mcpcenter.policy.words import GRANTED_BY_NAME, Grade
from mcpcenter.policyfile.nodes import Node
from mcpcenter.upstream.endpoint import Transport

GRADES = [grade.value for grade in Grade]


@dataclass(frozen=True, slots=True)
class Key:
    read: Callable[[Node], Any]
    field: str = ""  # When it differs from the key.
    sticky: bool = False  # Left as it is when the file is silent, so that no file undoes a stop unasked.


USER = {
    "admin": Key(Node.flag, "is_admin"),
    "auditor": Key(Node.flag, "is_auditor"),
    "name": Key(Node.text),
    "email": Key(Node.text),
    "kind": Key(lambda node: node.choice(["person", "service"])),
    "active": Key(Node.flag, "is_active", sticky=True),
    "stopped": Key(Node.flag, sticky=True),
    "relays": Key(Node.flag),
    "chat_ids": Key(Node.pairs),
    "language": Key(Node.text, sticky=True),
    "time_zone": Key(Node.text, sticky=True),
}
SERVER = {
    **dict.fromkeys(("title", "description", "docs", "url"), Key(Node.text)),
    "command": Key(Node.command),
    "transport": Key(lambda node: node.choice([transport.value for transport in Transport])),
    **dict.fromkeys(("headers", "env"), Key(Node.pairs)),
    "treat_as": Key(Node.pairs, sticky=True),
    "local": Key(Node.flag),
    "enabled": Key(Node.flag, sticky=True),
    "auth": Key(lambda node: node.choice([auth for auth in Auth.values if auth])),
    **dict.fromkeys((*OAUTH_FIELDS, "ca_file", "proxy"), Key(Node.text)),
    **dict.fromkeys(("timeout", "concurrency", "retries", "max_sessions", "memory_mib"), Key(Node.whole_number)),
    **dict.fromkeys(("shared", "sampling", "send_identity", "sandbox"), Key(Node.flag)),
    **dict.fromkeys(("folders", "read_folders"), Key(Node.texts)),
    **dict.fromkeys(("max_result_chars", "max_images", "max_image_kib"), Key(Node.whole_number)),
    **dict.fromkeys(("keep_results_minutes", "p95_limit_ms"), Key(Node.whole_number)),
    **dict.fromkeys(("mask", "mask_patterns"), Key(Node.one_or_more)),
}
PROVIDER = {
    **dict.fromkeys(("title", "kind", "url", "client_id", "client_secret", "scope", "groups_claim"), Key(Node.text)),
    "groups": Key(Node.pairs),
    **dict.fromkeys(("groups_invite", "link_by_email"), Key(Node.flag)),
}
TOOL = {"description": Key(Node.text), "max_result_chars": Key(Node.whole_number), "run_when_approved": Key(Node.flag)}
TOOL["secret_arguments"] = Key(Node.one_or_more)
TERMS = {key: Key(Node.whole_number) for key in ("approvals", "minutes_to_decide", "minutes_to_run")}
TERMS["requester_confirms"] = Key(Node.flag)
CENTER = {"max_pending": Key(Node.whole_number), "stopped": Key(Node.flag, sticky=True)}
CHANNEL = {key: Key(Node.text) for key in ("kind", "url", "key", "proxy", "language")} | {"roles": Key(Node.texts)}
CHANNEL |= {key: Key(Node.flag) for key in ("alerts", "checkpoints")}
RULE = {
    "tool": Key(Node.one_or_more, "tools"),
    "argument": Key(Node.text),
    "if_present": Key(Node.flag),
    "otherwise": Key(lambda node: node.choice(["refuse", "hold"])),
    "approvals": Key(Node.whole_number),
}
LIMIT = {
    "tool": Key(Node.one_or_more, "tools"),
    "each": Key(lambda node: node.choice([each.value for each in Each])),
    "calls": Key(Node.whole_number),
    "per": Key(lambda node: node.choice(PERIODS)),
    "result_tokens": Key(Node.whole_number),
}
ROLE = {"description": Key(Node.text), "search": Key(Node.flag), "pinned": Key(Node.texts)}
GRANT = {
    "up_to": Key(lambda node: node.choice(GRADES)),
    **{section: Key(Node.texts) for section in GRANTED_BY_NAME},
    "deny": Key(Node.flag),
    "approvals": Key(Node.whole_number),
}
APPROVER = {"tools": Key(Node.texts)}


def _default(row: models.Model, field: str) -> Any:
    return next(column for column in row._meta.fields if column.name == field).get_default()


def fill(row: models.Model, keys: Mapping[str, Key], given: Mapping[str, Node]) -> None:
    for name, key in keys.items():
        if name in given:
            setattr(row, key.field or name, key.read(given[name]))
        elif not key.sticky:
            setattr(row, key.field or name, _default(row, key.field or name))


def written(row: models.Model, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Only what differs from the default."""
    values = {name: (getattr(row, key.field or name), key.field or name) for name, key in keys.items()}
    return {
        name: str(value) if isinstance(value, str) else value
        for name, (value, field) in values.items()
        if value != _default(row, field)
    }
