"""A definition must stay within these limits, so that it cannot stall or crash the center or a host."""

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
    """Describe the limit that a definition exceeds, or return an empty string."""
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
        nested = (container.values() if isinstance(container, dict) else container for container in level)
        level = [item for items in nested for item in items if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _walk_objects(value: Any) -> Iterator[Json]:
    """Yield every object in a JSON value, without recursion."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def _applies_too_many(root: Any) -> bool:
    """Return whether following the schema's references would apply too many schemas to one value.

    Forty definitions that each refer to the next one twice would check one value a trillion times.
    """
    schemas = list(_walk_objects(root))
    anchors = _index_anchors(schemas)
    applied = {id(schema): list(_find_applied_schemas(schema, root, anchors)) for schema in schemas}
    counts: dict[int, int] = {}
    pending = [(key, False) for key in applied]
    while pending:
        key, is_expanded = pending.pop()
        if is_expanded:
            counts[key] = 1 + sum(counts[id(other)] for other in applied[key])
            if counts[key] > MAX_APPLIED_SCHEMAS:
                return True
        elif key not in counts:
            counts[key] = 1  # Until it is known, so that a circle of references ends, as it does in the validator.
            pending.append((key, True))
            pending += [(id(other), False) for other in applied[key]]
    return False


def _index_anchors(schemas: list[Json]) -> dict[str, Json]:
    """Return the schemas that have an id or an anchor, by the name that a reference would use."""
    anchors = {}
    for schema in schemas:
        for key, prefix in (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")):
            if isinstance(schema.get(key), str):
                anchors[prefix + schema[key]] = schema
    return anchors


def _find_applied_schemas(schema: Json, root: Any, anchors: dict[str, Json]) -> Iterator[Json]:
    """Return the other schemas that this one applies to the same value."""
    references = [schema[key] for key in REFERENCE_KEYS if isinstance(schema.get(key), str)]
    applied = [_resolve_reference(reference, root, anchors) for reference in references]
    for key in COMBINING_KEYS:
        applied += schema[key] if isinstance(schema.get(key), list) else [schema.get(key)]
    if isinstance(schema.get("dependentSchemas"), dict):
        applied += schema["dependentSchemas"].values()
    return (other for other in applied if isinstance(other, dict))


def _resolve_reference(reference: str, root: Any, anchors: dict[str, Json]) -> Any:
    """Return what a `$ref` points to within the definition, or None."""
    base, _, pointer = unquote(reference).partition("#")
    if pointer and not pointer.startswith("/"):
        return anchors.get(f"#{pointer}")
    found = anchors.get(base) if base else root
    for step in pointer.split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): item for index, item in enumerate(found)}
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found
