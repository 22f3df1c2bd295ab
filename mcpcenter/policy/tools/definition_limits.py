"""The bounds that a definition must keep, so that it cannot stall or crash the center or a host."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import msgspec

from mcpcenter.policy.types import Json

MAX_DEPTH = 100  # Some hosts' JSON parsers stop at 128, and a list puts a few levels around a definition.
MAX_BYTES = 2 << 20
MAX_APPLIED_SCHEMAS = 10_000
SCHEMA_KEYS = ("inputSchema", "outputSchema")
# These keywords apply more schemas to the very value that is being checked.
COMBINING_KEYS = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
REFERENCE_KEYS = ("$ref", "$dynamicRef", "$recursiveRef")


def find_exceeded_limit(body: Json) -> str:
    """Return the limit that a definition is past, in words, or an empty text."""
    if is_deeper_than(body, MAX_DEPTH):
        return f"it is nested deeper than the limit of {MAX_DEPTH}"
    try:
        encoded = msgspec.json.encode(body)
    except UnicodeEncodeError:
        return "it holds half of a surrogate pair"
    if len(encoded) > MAX_BYTES:
        return f"it is over the limit of {MAX_BYTES >> 20} MiB"
    has_references = any(f'"{key}"'.encode() in encoded for key in REFERENCE_KEYS)
    if has_references and any(_applies_too_many(body.get(key)) for key in SCHEMA_KEYS):
        return f"its references apply more than the limit of {MAX_APPLIED_SCHEMAS} schemas to one value"
    return ""


def is_deeper_than(value: Any, limit: int) -> bool:
    """Return whether lists and objects are nested more than `limit` deep, without recursion."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in nested for item in items if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _walk_objects(value: Any) -> Iterator[Json]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _applies_too_many(root: Any) -> bool:
    """Forty definitions that each refer to the next one twice would check one value a trillion times."""
    schemas = list(_walk_objects(root))
    named = {
        prefix + name: schema
        for schema in schemas
        for key, prefix in (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#"))
        if isinstance(name := schema.get(key), str)
    }
    applied = {id(schema): list(_find_applied_schemas(schema, root, named)) for schema in schemas}
    counts: dict[int, int] = {}
    waiting = [(key, False) for key in applied]
    while waiting:
        key, is_expanded = waiting.pop()
        if is_expanded:
            counts[key] = 1 + sum(counts[id(other)] for other in applied[key])
            if counts[key] > MAX_APPLIED_SCHEMAS:
                return True
        elif key not in counts:
            counts[key] = 1  # Until it is known, so that a circle of references ends, as it does in the validator.
            waiting += [(key, True), *((id(other), False) for other in applied[key])]
    return False


def _find_applied_schemas(schema: Json, root: Any, named: dict[str, Json]) -> Iterator[Json]:
    found = [
        _resolve_reference(target, root, named) for key in REFERENCE_KEYS if isinstance(target := schema.get(key), str)
    ]
    for key in COMBINING_KEYS:
        found += schema[key] if isinstance(schema.get(key), list) else [schema.get(key)]
    if isinstance(dependent := schema.get("dependentSchemas"), dict):
        found += dependent.values()
    return (each for each in found if isinstance(each, dict))


def _resolve_reference(reference: str, root: Any, named: dict[str, Json]) -> Any:
    base, _, pointer = unquote(reference).partition("#")
    if pointer and not pointer.startswith("/"):
        return named.get(f"#{pointer}")
    found = named.get(base) if base else root
    for step in pointer.split("/")[1:]:
        if isinstance(found, list):
            found = dict(zip(map(str, range(len(found))), found, strict=True))
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found
