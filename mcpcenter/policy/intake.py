"""Making what a server or a client lists safe to store: within the limits, and without secrets."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from mcpcenter.policy.definition import DATA_KEYS, NAMING_KEYS, UNUSABLE_KEY, malformation, unusable
from mcpcenter.policy.definition_limits import SCHEMA_KEYS, exceeded_limit
from mcpcenter.policy.masking import NO_SECRETS, Masker
from mcpcenter.policy.spellings import escaped
from mcpcenter.policy.words import Catalog, Json, Kind

PROSE_KEYS = frozenset({"description", "title", "$comment"})
SAMPLE_KEYS = frozenset({"default", "examples", "example"})
# Such as `customer_id`, `eu-west-1` or `orderTotal`: a value that a schema may well name, and that nobody generated.
PLAIN_WORDS = re.compile(
    r"[a-z]{2,20}+(?:[ _./-](?:[a-z]{1,20}+|v?\d{1,2}+))++|[A-Z]{2,20}+(?:_[A-Z]{1,20}+)*+"
    r"|[A-Z]?[a-z]{2,20}+(?:[A-Z][a-z]{1,20}+)*+|[^\x00-\x7f]++"
)
MAX_REASON_LENGTH = 300
HOLDS_A_SECRET = "its schema holds a stored secret. If that value is no secret, make it an ordinary setting"


def admit(catalog: Catalog, secrets: Collection[str]) -> Catalog:
    """Return the catalog as it may be stored. An item that cannot be is replaced by a note of the reason."""
    masker = Masker(secrets)
    admitted = {}
    for (kind, name), body in catalog.items():
        if why := body.get(UNUSABLE_KEY) or exceeded_limit(body) or malformation(kind, body):
            admitted[kind, masker.text(name)] = unusable(masker.text(str(why))[:MAX_REASON_LENGTH])
        elif masker.value(body) is body:
            admitted[kind, name] = body
        else:
            own = _masker_for(kind, body, masker)
            admitted[kind, own.text(name)] = _masked(body, own)
    return admitted


def _masker_for(kind: Kind, body: Json, masker: Masker) -> Masker:
    """Plain words that callers must spell, as a tool's name or an argument's name or choice, cannot be kept secret."""
    if kind is Kind.PROMPT:
        arguments = body.get("arguments")
        spelled = (
            [each.get("name") for each in arguments if isinstance(each, dict)] if isinstance(arguments, list) else []
        )
    else:
        spelled = [_rewrite(body.get(key), NO_SECRETS, keeps_texts=False) for key in SCHEMA_KEYS]
    text = msgspec.json.encode([kind in (Kind.TOOL, Kind.PROMPT) and body.get("name"), spelled]).decode()
    public = {secret for secret in masker.secrets if PLAIN_WORDS.fullmatch(secret) and escaped(secret) in text}
    return Masker(masker.secrets - public) if public else masker


def _masked(body: Json, masker: Masker) -> Json:
    """What a schema accepts is never changed, so one that needs a secret to say so is not stored at all."""
    masked: Json = {}
    for key, value in body.items():
        if key not in SCHEMA_KEYS:
            masked |= masker.value({key: value})
            continue
        rules = _rewrite(value, masker, keeps_texts=False)
        if masker.value(rules) is not rules:
            return unusable(HOLDS_A_SECRET)
        masked[key] = _rewrite(value, masker, keeps_texts=True)
    return masked


def _rewrite(schema: Any, masker: Masker, *, keeps_texts: bool) -> Any:
    """Return a schema with its prose masked and without samples that hold a secret, or else without any of either."""
    if isinstance(schema, list):
        return [_rewrite(item, masker, keeps_texts=keeps_texts) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, item in schema.items():
        if key in NAMING_KEYS and isinstance(item, dict):
            kept[key] = {name: _rewrite(inner, masker, keeps_texts=keeps_texts) for name, inner in item.items()}
        elif key in PROSE_KEYS:
            kept |= {key: masker.value(item)} if keeps_texts else {}
        elif key in SAMPLE_KEYS:
            kept |= {key: item} if keeps_texts and masker.value(item) is item else {}
        else:
            kept[key] = item if key in DATA_KEYS else _rewrite(item, masker, keeps_texts=keeps_texts)
    return kept
