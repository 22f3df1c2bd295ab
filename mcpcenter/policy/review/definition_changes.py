"""This module shows a reviewer how a tool's definition has changed, and which changes may break callers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mcpcenter.policy.tools.definition import TEXT_KEYS, Definition

ABSENT: Any = object()
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")
CONSTRAINTS = ("type", "const", "pattern", "format", "$ref", "anyOf", "oneOf", "allOf", "items", "additionalProperties")


@dataclass(frozen=True, slots=True)
class DefinitionChange:
    """This is one value that differs between two definitions. A side that lacks it is `ABSENT`."""

    path: tuple[str, ...]
    before: Any
    after: Any

    @property
    def dotted_path(self) -> str:
        return ".".join(self.path)

    @property
    def is_added(self) -> bool:
        return self.before is ABSENT

    @property
    def is_removed(self) -> bool:
        return self.after is ABSENT

    @property
    def is_breaking(self) -> bool:
        """Return whether a call that worked could now fail, or do or return something else."""
        key = self.path[-1]
        is_property = self.path[-2:-1] == ("properties",)
        if is_property:
            return not self.is_added
        if key in TEXT_KEYS or self.path[0] not in ("inputSchema", "outputSchema", "annotations"):
            return False
        if self.path[0] == "annotations":
            safe_value = key in ("readOnlyHint", "idempotentHint")
            return self.after is not safe_value
        if key == "required":
            if self.path[0] == "inputSchema":
                return _has_extra_items(self.after, self.before)
            return _has_extra_items(self.before, self.after)
        if key == "enum":
            return not self.is_removed and (self.is_added or _has_extra_items(self.before, self.after))
        are_numbers = isinstance(self.before, int | float) and isinstance(self.after, int | float)
        if are_numbers and key in LOWER_BOUNDS + UPPER_BOUNDS:
            return bool(self.after > self.before) == (key in LOWER_BOUNDS)
        return key == "default" or (key in (*CONSTRAINTS, *LOWER_BOUNDS, *UPPER_BOUNDS) and not self.is_removed)


def _has_extra_items(items: Any, other: Any) -> bool:
    """Return whether `items` is a list that has something that `other` lacks."""
    return isinstance(items, list) and any(not isinstance(other, list) or item not in other for item in items)


def list_definition_changes(before: Definition, after: Definition) -> list[DefinitionChange]:
    return list(_diff((), before.body, after.body))


def _diff(path: tuple[str, ...], before: Any, after: Any) -> Iterator[DefinitionChange]:
    """Yield the differences between two values, descending into objects."""
    if path == ("annotations",) or path[-1:] == ("properties",):
        # Compare these entry by entry, even if one side has none.
        before = {} if before is ABSENT else before
        after = {} if after is ABSENT else after
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _diff((*path, key), before.get(key, ABSENT), after.get(key, ABSENT))
    elif before != after or type(before) is not type(after):
        yield DefinitionChange(path, before, after)
