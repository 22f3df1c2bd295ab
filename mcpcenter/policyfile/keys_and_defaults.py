"""This module maps the keys of a policy file to the fields of each table, for both reading and exporting."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

from django.db import models

from mcpcenter.models.servers import OAUTH_FIELDS, ServerAuth
from mcpcenter.policy.limits import PERIOD_SECONDS, CountedFor
from mcpcenter.policy.types import GRANT_SECTIONS, Grade
from mcpcenter.policyfile.yaml_nodes import Node
from mcpcenter.upstream.endpoint import Transport

GRADES = [grade.value for grade in Grade]


@dataclass(frozen=True, slots=True)
class Key:
    """A key says how its value is read, and which field it fills."""

    read: Callable[[Node], Any]
    field: str = ""  # Only when it differs from the key.
    sticky: bool = False  # A file that leaves it out does not reset it, so that no file undoes a stop unasked.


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
TOOL = {
    "description": Key(Node.text),
    "max_result_chars": Key(Node.integer),
    "run_when_approved": Key(Node.boolean),
    "secret_arguments": Key(Node.one_or_more),
}
TERMS = {
    **dict.fromkeys(("approvals", "minutes_to_decide", "minutes_to_run"), Key(Node.integer)),
    "requester_confirms": Key(Node.boolean),
}
CENTER = {"max_pending": Key(Node.integer), "stopped": Key(Node.boolean, sticky=True)}
CHANNEL = {
    **dict.fromkeys(("kind", "url", "key", "proxy", "language"), Key(Node.text)),
    "roles": Key(Node.texts),
    **dict.fromkeys(("alerts", "checkpoints"), Key(Node.boolean)),
}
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
    **dict.fromkeys(GRANT_SECTIONS, Key(Node.texts)),
    "deny": Key(Node.boolean),
    "approvals": Key(Node.integer),
}
APPROVER = {"tools": Key(Node.texts)}


def fill_row(row: models.Model, keys: Mapping[str, Key], given: Mapping[str, Node]) -> None:
    """Set the row's fields from the given keys, and reset the others to their defaults unless they are sticky."""
    for name, key in keys.items():
        field = key.field or name
        if name in given:
            setattr(row, field, key.read(given[name]))
        elif not key.sticky:
            setattr(row, field, _get_default(row, field))


def export_row(row: models.Model, keys: Mapping[str, Key]) -> dict[str, Any]:
    """Return the row's values by key, without those that equal the default."""
    exported = {}
    for name, key in keys.items():
        field = key.field or name
        value = getattr(row, field)
        if value != _get_default(row, field):
            exported[name] = str(value) if isinstance(value, str) else value  # YAML cannot dump an enum's member.
    return exported


def drop_empty(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _get_default(row: models.Model, field: str) -> Any:
    return cast("models.Field[Any, Any]", row._meta.get_field(field)).get_default()
