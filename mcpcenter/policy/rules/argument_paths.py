"""A rule names its argument by a path: `path`, `options.target`, `files[*].path`, or `"a.b"` for a name with a dot."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from mcpcenter.policy.rules.violations import CASE_VARIANT_KEY, OVERSIZED, WRONG_TYPE, Violation
from mcpcenter.policy.types import Json

PathStep = str | None  # A key, or None for every item of a list.
NAME = r'(?:"[^"]+"|[^."\[\]]+)'
MAX_VALUES = 1000
MAX_TOTAL_LENGTH = 256 << 10


def parse_argument_path(text: str) -> tuple[PathStep, ...]:
    """Return the steps of a path. Raise ValueError if it is malformed."""
    if not re.fullmatch(rf"{NAME}(?:\.{NAME}|\[\*?\])*", text):
        raise ValueError(text)
    parts = re.findall(rf"\[\*?\]|{NAME}", text)
    return tuple(None if part.startswith("[") else part.strip('"') for part in parts)


def find_argument_values(arguments: Json, steps: tuple[PathStep, ...], schema: Json) -> list[Any] | Violation:
    """Return the values that the server will use at the path, or a violation if they cannot be checked.

    An absent value is given as the schema's default, or as None if there is no default.
    """
    values: list[Any] = [arguments]
    for depth, step in enumerate(steps, 1):
        children: list[Any] = []
        for value in values:
            if value is not None and not isinstance(value, list if step is None else dict):
                return Violation(WRONG_TYPE)
            if step is None:
                children += [None] if value is None else value
                continue
            # Some servers match keys without regard to case.
            if value and any(key != step and key.casefold() == step.casefold() for key in value):
                return Violation(CASE_VARIANT_KEY, step)
            child = _get_member(value, step)
            children.append(_find_default(schema, steps[:depth]) if child is None else child)
        if len(children) > 1 and _are_oversized(children):
            return Violation(OVERSIZED)
        values = children
    return values


def _are_oversized(values: list[Any]) -> bool:
    return len(values) > MAX_VALUES or sum(len(value) for value in values if isinstance(value, str)) > MAX_TOTAL_LENGTH


def schema_has_argument(schema: Json, steps: tuple[PathStep, ...]) -> bool:
    """Return whether the schema allows an argument at the path."""
    return bool(_find_schemas_at(schema, steps))


def _find_default(schema: Json, steps: tuple[PathStep, ...]) -> Any:
    for candidate in _find_schemas_at(schema, steps):
        if candidate.get("default") is not None:
            return candidate["default"]
    return None


def _find_schemas_at(root: Json, steps: tuple[PathStep, ...]) -> list[Json]:
    """Return every schema that may describe the value at the path."""
    schemas = _expand_schema(root, root)
    for step in steps:
        children = [child for schema in schemas for child in _find_child_schemas(schema, step)]
        schemas = [expanded for child in children for expanded in _expand_schema(child, root)]
    return schemas


def _find_child_schemas(schema: Json, step: PathStep) -> Iterator[Any]:
    """Yield the schema of the property or list item that the step leads to, if there can be one."""
    is_untyped = not schema.keys() & {"type", "properties", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
    properties = schema.get("properties")
    additional = schema.get("additionalProperties")
    if step is None:
        if "items" in schema or "array" in str(schema.get("type")) or is_untyped:
            yield schema.get("items", {})
    elif isinstance(properties, dict) and step in properties:
        yield properties[step]
    elif additional:
        yield additional
    elif "properties" not in schema and additional is None and (is_untyped or "object" in str(schema.get("type"))):
        yield {}  # It takes any keys.


def _expand_schema(schema: Any, root: Json) -> list[Json]:
    """Return the schema and all the schemas that it refers to or combines."""
    found: dict[int, Json] = {}
    pending = [schema if isinstance(schema, dict) else {}]
    while pending:
        current = pending.pop()
        if not isinstance(current, dict) or id(current) in found:
            continue
        found[id(current)] = current
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(current.get(key), list):
                pending += current[key]
        reference = current.get("$ref")
        if isinstance(reference, str) and reference.startswith("#"):
            pending.append(reduce(_get_member, reference.split("/")[1:], root))
    return list(found.values())


def _get_member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
