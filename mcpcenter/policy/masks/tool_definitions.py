"""Making what a server or a client lists safe to store: within the limits, and without secrets."""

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
    admitted = {}
    for (kind, name), body in catalog.items():
        if why := body.get(UNUSABLE_KEY) or find_exceeded_limit(body) or find_format_error(kind, body):
            admitted[kind, masker.mask_text(name)] = build_unusable_body(masker.mask_text(str(why))[:MAX_REASON_LENGTH])
        elif masker.mask_value(body) is body:
            admitted[kind, name] = body
        else:
            own = _build_item_masker(kind, body, masker)
            admitted[kind, own.mask_text(name)] = _mask_definition(body, own)
    return admitted


def _build_item_masker(kind: ToolKind, body: Json, masker: Masker) -> Masker:
    """Plain words that callers must spell, as a tool's name or an argument's name or choice, cannot be kept secret."""
    if kind is ToolKind.PROMPT:
        arguments = body.get("arguments")
        spelled = (
            [each.get("name") for each in arguments if isinstance(each, dict)] if isinstance(arguments, list) else []
        )
    else:
        spelled = [_rewrite_schema(body.get(key), TOKEN_ONLY_MASKER, keeps_texts=False) for key in SCHEMA_KEYS]
    text = msgspec.json.encode([kind in (ToolKind.TOOL, ToolKind.PROMPT) and body.get("name"), spelled]).decode()
    public = {secret for secret in masker.secrets if PLAIN_WORDS.fullmatch(secret) and escape_for_json(secret) in text}
    return Masker(masker.secrets - public) if public else masker


def _mask_definition(body: Json, masker: Masker) -> Json:
    """What a schema accepts is never changed, so one that needs a secret to say so is not stored at all."""
    masked: Json = {}
    for key, value in body.items():
        if key not in SCHEMA_KEYS:
            masked |= masker.mask_value({key: value})
            continue
        rules = _rewrite_schema(value, masker, keeps_texts=False)
        if masker.mask_value(rules) is not rules:
            return build_unusable_body(HOLDS_A_SECRET)
        masked[key] = _rewrite_schema(value, masker, keeps_texts=True)
    return masked


def _rewrite_schema(schema: Any, masker: Masker, *, keeps_texts: bool) -> Any:
    """Return a schema with its prose masked and without samples that hold a secret, or else without any of either."""
    if isinstance(schema, list):
        return [_rewrite_schema(item, masker, keeps_texts=keeps_texts) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, item in schema.items():
        if key in NAMING_KEYS and isinstance(item, dict):
            kept[key] = {name: _rewrite_schema(inner, masker, keeps_texts=keeps_texts) for name, inner in item.items()}
        elif key in PROSE_KEYS:
            kept |= {key: masker.mask_value(item)} if keeps_texts else {}
        elif key in SAMPLE_KEYS:
            kept |= {key: item} if keeps_texts and masker.mask_value(item) is item else {}
        else:
            kept[key] = item if key in DATA_KEYS else _rewrite_schema(item, masker, keeps_texts=keeps_texts)
    return kept
