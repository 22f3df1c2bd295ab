"""Finding an argument: `path`, `options.target`, `files[*].path`, or `"a.b"` for a name with a dot."""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from mcpcenter.policy.rules.violations import CASE_VARIANT_KEY, OVERSIZED, WRONG_TYPE, Violation
from mcpcenter.policy.types import Json

PathStep = str | None  # None is every item of a list.
NAME = r'(?:"[^"]+"|[^."\[\]]+)'
MAX_VALUES, MAX_TOTAL_LENGTH = 1000, 256 << 10


def parse_argument_path(text: str) -> tuple[PathStep, ...]:
    if not re.fullmatch(rf"{NAME}(?:\.{NAME}|\[\*?\])*", text):
        raise ValueError(text)
    return tuple(None if part.startswith("[") else part.strip('"') for part in re.findall(rf"\[\*?\]|{NAME}", text))


def find_argument_values(arguments: Json, steps: tuple[PathStep, ...], schema: Json) -> list[Any] | Violation:
    """What the server will use, with None for what is absent. A schema's default counts as the value."""
    values: list[Any] = [arguments]
    for depth, step in enumerate(steps, 1):
        found: list[Any] = []
        for value in values:
            if value is not None and not isinstance(value, list if step is None else dict):
                return Violation(WRONG_TYPE)
            if step is None:
                found += [None] if value is None else value
                continue
            # Some servers match keys without regard to case.
            if value and any(key != step and key.casefold() == step.casefold() for key in value):
                return Violation(CASE_VARIANT_KEY, step)
            given = value.get(step) if isinstance(value, dict) else None
            found.append(_find_default(schema, steps[:depth]) if given is None else given)
        if len(found) > MAX_VALUES or (
            len(found) > 1 and sum(len(item) for item in found if isinstance(item, str)) > MAX_TOTAL_LENGTH
        ):
            return Violation(OVERSIZED)
        values = found
    return values


def schema_has_argument(schema: Json, steps: tuple[PathStep, ...]) -> bool:
    return bool(_find_schemas_at(schema, steps))


def _find_default(schema: Json, steps: tuple[PathStep, ...]) -> Any:
    return next(
        (found["default"] for found in _find_schemas_at(schema, steps) if found.get("default") is not None), None
    )


def _find_schemas_at(root: Json, steps: tuple[PathStep, ...]) -> list[Json]:
    level = _expand_schema(root, root)
    for step in steps:
        level = [
            option
            for schema in level
            for inner in _find_child_schemas(schema, step)
            for option in _expand_schema(inner, root)
        ]
    return level


def _find_child_schemas(schema: Json, step: PathStep) -> Iterator[Any]:
    is_untyped = not schema.keys() & {"type", "properties", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}
    if step is None:
        if "items" in schema or "array" in str(schema.get("type")) or is_untyped:
            yield schema.get("items", {})
    elif isinstance(properties := schema.get("properties"), dict) and step in properties:
        yield properties[step]
    elif more := schema.get("additionalProperties"):
        yield more
    elif "properties" not in schema and more is None and (is_untyped or "object" in str(schema.get("type"))):
        yield {}  # It takes any keys.


def _expand_schema(schema: Any, root: Json) -> list[Json]:
    """The schema with all that it refers to or combines."""
    found: dict[int, Json] = {}
    waiting = [schema if isinstance(schema, dict) else {}]
    while waiting:
        if isinstance(one := waiting.pop(), dict) and id(one) not in found:
            found[id(one)] = one
            waiting += [
                part for key in ("anyOf", "oneOf", "allOf") if isinstance(one.get(key), list) for part in one[key]
            ]
            if isinstance(reference := one.get("$ref"), str) and reference.startswith("#"):
                waiting.append(reduce(_get_member, reference.split("/")[1:], root))
    return list(found.values())


def _get_member(value: Any, key: str) -> Any:
    return value.get(key) if isinstance(value, dict) else None
