"""What a server says about one of its tools."""

import hashlib
from functools import cached_property
from typing import Any, Literal

import msgspec

from mcpcenter.policy.definition_limits import MAX_DEPTH, exceeded_limit
from mcpcenter.policy.schema import Schema
from mcpcenter.policy.words import Json, Kind, ToolState

TEXT_KEYS = frozenset({"description", "title", "size", "lastModified"})  # The last two move with a resource's content.
# Under these keywords a schema's keys are the names of arguments, and under the next its values are data.
NAMING_KEYS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
DATA_KEYS = frozenset({"const", "default", "enum"})
UNUSABLE_KEY = "mcpcenter/unusable"


def unusable(why: str) -> Json:
    """Return what is kept in place of a definition that cannot be kept."""
    return {UNUSABLE_KEY: why}


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def _without_texts(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_texts(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in NAMING_KEYS and isinstance(item, dict):
            kept[key] = {name: _without_texts(schema) for name, schema in item.items()}
        elif key not in TEXT_KEYS:
            kept[key] = item if key in DATA_KEYS else _without_texts(item)
    return kept


class _ObjectSchema(msgspec.Struct):
    type: Literal["object"]
    properties: dict[str, Json | bool] = {}
    required: list[str] = []


class _Hints(msgspec.Struct, rename="camel"):
    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _ToolForm(msgspec.Struct, rename="camel"):
    input_schema: _ObjectSchema
    output_schema: Json | None = None
    title: str | None = None
    description: str | None = None
    annotations: _Hints | None = None


class _Annotations(msgspec.Struct, rename="camel"):
    audience: list[Literal["user", "assistant"]] | None = None
    priority: float | None = None
    last_modified: str | None = None


class _NamedForm(msgspec.Struct, rename="camel"):
    name: str
    title: str | None = None
    description: str | None = None


class _ResourceForm(_NamedForm):
    mime_type: str | None = None
    size: int | None = None
    annotations: _Annotations | None = None


class _ArgumentForm(_NamedForm):
    required: bool | None = None


class _PromptForm(_NamedForm):
    arguments: list[_ArgumentForm] | None = None


FORMS: dict[Kind, type] = {Kind.RESOURCE: _ResourceForm, Kind.TEMPLATE: _ResourceForm, Kind.PROMPT: _PromptForm}


def malformation(kind: Kind, body: Json) -> str:
    """Return what is wrong with a resource, a template or a prompt. One such item makes a host drop its whole list."""
    try:
        msgspec.convert(body, FORMS.get(kind, dict))
    except msgspec.ValidationError as error:
        return str(error)
    return ""


class Definition:
    def __init__(self, body: Json) -> None:
        self.body = body

    @classmethod
    def from_stored(cls, text: str) -> "Definition":
        """Read a stored definition. The limits are checked again, because an earlier release had none."""
        try:
            body = msgspec.json.decode(text, type=Json)
        except (ValueError, RecursionError):
            return cls(unusable(f"it cannot be read, or is nested deeper than the limit of {MAX_DEPTH}"))
        return cls.within_limits(body)

    @classmethod
    def within_limits(cls, body: Json) -> "Definition":
        """Return the definition, or one that only says which limit it is past."""
        return cls(unusable(why) if (why := exceeded_limit(body)) else body)

    @property
    def why_unusable(self) -> str:
        return str(self.body.get(UNUSABLE_KEY, ""))

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.body)

    @cached_property
    def shape(self) -> str:
        """The same for two definitions that differ only in their texts."""
        return digest(_without_texts(self.body))

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.body.get("inputSchema", {}))

    @cached_property
    def _output(self) -> Schema:
        return Schema(self.body.get("outputSchema") or {}, formats=True)

    def fits_output(self, structured: Any) -> bool:
        return self._output.accepts(structured)

    @cached_property
    def fault(self) -> str:
        """What is wrong with this as a tool. A host that is sent one such tool drops the whole list."""
        if self.why_unusable:
            return self.why_unusable
        try:
            msgspec.convert(self.body, _ToolForm)
        except msgspec.ValidationError as error:
            return str(error)
        return self.schema.fault

    @cached_property
    def has_header_arguments(self) -> bool:
        """Whether the stateless era repeats some of its arguments in HTTP headers."""
        return b'"x-mcp-header"' in msgspec.json.encode(self.body.get("inputSchema"))

    @property
    def description(self) -> str:
        text = self.body.get("description")
        return text if isinstance(text, str) else ""


def state_of(graded: bool, reviewed: Definition | None, seen: Definition | None) -> ToolState:
    if seen is None:
        return ToolState.EXPECTED if graded and reviewed is None else ToolState.GONE
    if not graded or reviewed is None:
        return ToolState.UNREVIEWED
    if seen.why_unusable or reviewed.why_unusable:
        return ToolState.SUSPENDED
    if reviewed.fingerprint == seen.fingerprint:
        return ToolState.ACTIVE
    return ToolState.REWORDED if reviewed.shape == seen.shape else ToolState.SUSPENDED
