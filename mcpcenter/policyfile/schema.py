"""The keys that stand for a table's own fields. Reading and writing both go by these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db import models

from mcpcenter.models.servers import OAUTH_FIELDS, ServerAuth
from mcpcenter.policy.limits import PERIOD_SECONDS, CountedFor
from mcpcenter.policy.types import GRANT_SECTIONS, Grade
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.upstream.endpoint import Transport

GRADES = [grade.value for grade in Grade]


@dataclass(frozen=True, slots=True)
class Key:
    read: Callable[[Node], Any]
    field: str = ""  # When it differs from the key.
    sticky: bool = False  # Left as it is when the file is silent, so that no file undoes a stop unasked.


USER = {
    "admin": Key(Node.boolean, "is_admin"),
    "auditor": Key(Node.boolean, "is_auditor"),
    "name": Key(Node.text),
    "email": Key(Node.text),
    "kind": Key(lambda node: node.choice(["person", "service"])),
    "active": Key(Node.boolean, "is_active", sticky=True),
    "stopped": Key(Node.boolean, sticky=True),
    "relays": Key(Node.boolean),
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
    "local": Key(Node.boolean),
    "enabled": Key(Node.boolean, sticky=True),
    "auth": Key(lambda node: node.choice([auth for auth in ServerAuth.values if auth])),
    **dict.fromkeys((*OAUTH_FIELDS, "ca_file", "proxy"), Key(Node.text)),
    **dict.fromkeys(("timeout", "concurrency", "retries", "max_sessions", "memory_mib"), Key(Node.integer)),
    **dict.fromkeys(("shared", "sampling", "send_identity", "sandbox"), Key(Node.boolean)),
    **dict.fromkeys(("folders", "read_folders"), Key(Node.texts)),
    **dict.fromkeys(("max_result_chars", "max_images", "max_image_kib"), Key(Node.integer)),
    **dict.fromkeys(("keep_results_minutes", "p95_limit_ms"), Key(Node.integer)),
    **dict.fromkeys(("mask", "mask_patterns"), Key(Node.one_or_more)),
}
PROVIDER = {
    **dict.fromkeys(("title", "kind", "url", "client_id", "client_secret", "scope", "groups_claim"), Key(Node.text)),
    "groups": Key(Node.pairs),
    **dict.fromkeys(("groups_invite", "link_by_email"), Key(Node.boolean)),
}
TOOL = {"description": Key(Node.text), "max_result_chars": Key(Node.integer), "run_when_approved": Key(Node.boolean)}
TOOL["secret_arguments"] = Key(Node.one_or_more)
TERMS = {key: Key(Node.integer) for key in ("approvals", "minutes_to_decide", "minutes_to_run")}
TERMS["requester_confirms"] = Key(Node.boolean)
CENTER = {"max_pending": Key(Node.integer), "stopped": Key(Node.boolean, sticky=True)}
CHANNEL = {key: Key(Node.text) for key in ("kind", "url", "key", "proxy", "language")} | {"roles": Key(Node.texts)}
CHANNEL |= {key: Key(Node.boolean) for key in ("alerts", "checkpoints")}
RULE = {
    "tool": Key(Node.one_or_more, "tools"),
    "argument": Key(Node.text),
    "if_present": Key(Node.boolean),
    "otherwise": Key(lambda node: node.choice(["refuse", "hold"])),
    "approvals": Key(Node.integer),
}
LIMIT = {
    "tool": Key(Node.one_or_more, "tools"),
    "each": Key(lambda node: node.choice([each.value for each in CountedFor])),
    "calls": Key(Node.integer),
    "per": Key(lambda node: node.choice(PERIOD_SECONDS)),
    "result_tokens": Key(Node.integer),
}
ROLE = {"description": Key(Node.text), "search": Key(Node.boolean), "pinned": Key(Node.texts)}
GRANT = {
    "up_to": Key(lambda node: node.choice(GRADES)),
    **{section: Key(Node.texts) for section in GRANT_SECTIONS},
    "deny": Key(Node.boolean),
    "approvals": Key(Node.integer),
}
APPROVER = {"tools": Key(Node.texts)}


def _default(row: models.Model, field: str) -> Any:
    return next(column for column in row._meta.fields if column.name == field).get_default()


def fill_row(row: models.Model, keys: Mapping[str, Key], given: Mapping[str, Node]) -> None:
    for name, key in keys.items():
        if name in given:
            setattr(row, key.field or name, key.read(given[name]))
        elif not key.sticky:
            setattr(row, key.field or name, _default(row, key.field or name))


def export_row(row: models.Model, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Only what differs from the default."""
    values = {name: (getattr(row, key.field or name), key.field or name) for name, key in keys.items()}
    return {
        name: str(value) if isinstance(value, str) else value
        for name, (value, field) in values.items()
        if value != _default(row, field)
    }
