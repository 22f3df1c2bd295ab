"""This module makes what a server or a client lists safe to store: within the limits, and without secrets."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from mcpcenter.policy.masks.masker import TOKEN_ONLY_MASKER, Masker
from mcpcenter.policy.masks.secret_encodings import escape_for_json
from mcpcenter.policy.tools.definition import (
    DATA_KEYS,
    NAMING_KEYS,
    UNUSABLE_KEY,
    build_unusable_body,
    find_format_error,
)
from mcpcenter.policy.tools.definition_limits import SCHEMA_KEYS, find_exceeded_limit
from mcpcenter.policy.types import Catalog, Json, ToolKind

PROSE_KEYS = frozenset({"description", "title", "$comment"})
SAMPLE_KEYS = frozenset({"default", "examples", "example"})
# Such as `customer_id`, `eu-west-1` or `orderTotal`: a value that a schema may well name, and that nobody generated.
PLAIN_WORDS = re.compile(
    r"[a-z]{2,20}+(?:[ _./-](?:[a-z]{1,20}+|v?\d{1,2}+))++|[A-Z]{2,20}+(?:_[A-Z]{1,20}+)*+"
    r"|[A-Z]?[a-z]{2,20}+(?:[A-Z][a-z]{1,20}+)*+|[^\x00-\x7f]++"
)
MAX_REASON_LENGTH = 300
HOLDS_A_SECRET = "its schema holds a stored secret. If that value is no secret, make it an ordinary setting"


def sanitize_catalog(catalog: Catalog, secrets: Collection[str]) -> Catalog:
    """Return the catalog as it may be stored. An item that cannot be is replaced by a note of the reason."""
    masker = Masker(secrets)
    sanitized = {}
    for (kind, name), body in catalog.items():
        error = body.get(UNUSABLE_KEY) or find_exceeded_limit(body) or find_format_error(kind, body)
        if error:
            reason = masker.mask_text(str(error))[:MAX_REASON_LENGTH]
            sanitized[kind, masker.mask_text(name)] = build_unusable_body(reason)
        elif masker.mask_value(body) is body:
            sanitized[kind, name] = body
        else:
            item_masker = _build_item_masker(kind, body, masker)
            sanitized[kind, item_masker.mask_text(name)] = _mask_definition(body, item_masker)
    return sanitized


def _build_item_masker(kind: ToolKind, body: Json, masker: Masker) -> Masker:
    """Return a masker without the secrets that are plain words which callers of this item must spell out.

    A tool's name, or an argument's name or choice, cannot be kept secret.
    """
    if kind is not ToolKind.PROMPT:
        spelled = [_rewrite_schema(body.get(key), TOKEN_ONLY_MASKER, keeps_texts=False) for key in SCHEMA_KEYS]
    elif isinstance(body.get("arguments"), list):
        spelled = [argument.get("name") for argument in body["arguments"] if isinstance(argument, dict)]
    else:
        spelled = []
    name = kind in (ToolKind.TOOL, ToolKind.PROMPT) and body.get("name")
    text = msgspec.json.encode([name, spelled]).decode()
    public = {secret for secret in masker.secrets if PLAIN_WORDS.fullmatch(secret) and escape_for_json(secret) in text}
    return Masker(masker.secrets - public) if public else masker


def _mask_definition(body: Json, masker: Masker) -> Json:
    """Return the definition without secrets.

    What a schema accepts is never changed, so one whose constraints hold a secret is not stored at all.
    """
    masked: Json = {}
    for key, value in body.items():
        if key not in SCHEMA_KEYS:
            masked |= masker.mask_value({key: value})
            continue
        constraints = _rewrite_schema(value, masker, keeps_texts=False)
        if masker.mask_value(constraints) is not constraints:
            return build_unusable_body(HOLDS_A_SECRET)
        masked[key] = _rewrite_schema(value, masker, keeps_texts=True)
    return masked


def _rewrite_schema(schema: Any, masker: Masker, *, keeps_texts: bool) -> Any:
    """Return a copy of a schema with its prose masked and without the samples that hold a secret.

    Unless `keeps_texts` is set, all prose and samples are dropped, which leaves only the constraints.
    """
    if isinstance(schema, list):
        return [_rewrite_schema(item, masker, keeps_texts=keeps_texts) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, item in schema.items():
        if key in NAMING_KEYS and isinstance(item, dict):
            kept[key] = {name: _rewrite_schema(inner, masker, keeps_texts=keeps_texts) for name, inner in item.items()}
        elif key in PROSE_KEYS:
            if keeps_texts:
                kept[key] = masker.mask_value(item)
        elif key in SAMPLE_KEYS:
            if keeps_texts and masker.mask_value(item) is item:
                kept[key] = item
        else:
            kept[key] = item if key in DATA_KEYS else _rewrite_schema(item, masker, keeps_texts=keeps_texts)
    return kept
