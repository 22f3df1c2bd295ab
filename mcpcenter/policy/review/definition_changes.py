"""How a tool's definition has changed, for its reviewer."""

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
        """Whether a call that worked could now fail, or do or give something else."""
        key, is_property = self.path[-1], self.path[-2:-1] == ("properties",)
        if is_property:
            return not self.is_added
        if key in TEXT_KEYS or self.path[0] not in ("inputSchema", "outputSchema", "annotations"):
            return False
        if self.path[0] == "annotations":
            return self.after is not (key in ("readOnlyHint", "idempotentHint"))
        if key == "required":
            promised, now = (self.after, self.before) if self.path[0] == "inputSchema" else (self.before, self.after)
            return _has_extra_items(promised, now)
        if key == "enum":
            return not self.is_removed and (self.is_added or _has_extra_items(self.before, self.after))
        if key in LOWER_BOUNDS + UPPER_BOUNDS and all(
            isinstance(bound, int | float) for bound in (self.before, self.after)
        ):
            return bool(self.after > self.before) == (key in LOWER_BOUNDS)
        return key == "default" or (key in (*CONSTRAINTS, *LOWER_BOUNDS, *UPPER_BOUNDS) and not self.is_removed)


def _has_extra_items(one: Any, other: Any) -> bool:
    return isinstance(one, list) and any(not isinstance(other, list) or item not in other for item in one)


def list_definition_changes(before: Definition, after: Definition) -> list[DefinitionChange]:
    return list(_diff((), before.body, after.body))


def _diff(path: tuple[str, ...], before: Any, after: Any) -> Iterator[DefinitionChange]:
    if path == ("annotations",) or path[-1:] == ("properties",):
        before, after = ({} if side is ABSENT else side for side in (before, after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _diff((*path, key), before.get(key, ABSENT), after.get(key, ABSENT))
    elif before != after or type(before) is not type(after):
        yield DefinitionChange(path, before, after)
