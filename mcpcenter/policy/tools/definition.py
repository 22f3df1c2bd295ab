"""A definition is what a server lists for one of its tools. This module validates and compares definitions."""

import hashlib
from functools import cached_property
from typing import Any, Literal

import msgspec

from mcpcenter.policy.tools.definition_limits import MAX_DEPTH, find_exceeded_limit
from mcpcenter.policy.tools.schema_validation import Schema
from mcpcenter.policy.types import Json, ToolKind

TEXT_KEYS = frozenset({"description", "title", "size", "lastModified"})  # The last two move with a resource's content.
# Under these keywords, a schema's keys are names that the server chose, and not more keywords.
NAMING_KEYS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas"})
DATA_KEYS = frozenset({"const", "default", "enum"})  # Their values are data, and not schemas.
UNUSABLE_KEY = "mcpcenter/unusable"


def build_unusable_body(why: str) -> Json:
    """Return the note that is stored in place of a definition that cannot be stored."""
    return {UNUSABLE_KEY: why}


def hash_json(value: Any) -> str:
    """Return a SHA-256 hash of the value that does not depend on the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()


def _strip_texts(value: Any) -> Any:
    """Return a copy of a definition without its descriptions and titles."""
    if isinstance(value, list):
        return [_strip_texts(item) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for key, item in value.items():
        if key in NAMING_KEYS and isinstance(item, dict):
            kept[key] = {name: _strip_texts(schema) for name, schema in item.items()}
        elif key not in TEXT_KEYS:
            kept[key] = item if key in DATA_KEYS else _strip_texts(item)
    return kept


class _ObjectSchema(msgspec.Struct):
    """Hosts require this much of a tool's input schema."""

    type: Literal["object"]
    properties: dict[str, Json | bool] = {}
    required: list[str] = []


class _Hints(msgspec.Struct, rename="camel"):
    """Hosts require a tool's annotations to have these types."""

    title: str | None = None
    read_only_hint: bool | None = None
    destructive_hint: bool | None = None
    idempotent_hint: bool | None = None
    open_world_hint: bool | None = None


class _ToolFormat(msgspec.Struct, rename="camel"):
    """Hosts require a tool's fields to have these types."""

    input_schema: _ObjectSchema
    output_schema: Json | None = None
    title: str | None = None
    description: str | None = None
    annotations: _Hints | None = None


class _Annotations(msgspec.Struct, rename="camel"):
    """Hosts require a resource's annotations to have these types."""

    audience: list[Literal["user", "assistant"]] | None = None
    priority: float | None = None
    last_modified: str | None = None


class _NamedFormat(msgspec.Struct, rename="camel"):
    """Resources, prompts and the arguments of prompts all have these fields."""

    name: str
    title: str | None = None
    description: str | None = None


class _ResourceFormat(_NamedFormat):
    """Hosts require the fields of a resource or a template to have these types."""

    mime_type: str | None = None
    size: int | None = None
    annotations: _Annotations | None = None


class _ArgumentFormat(_NamedFormat):
    """Hosts require the fields of a prompt's argument to have these types."""

    required: bool | None = None


class _PromptFormat(_NamedFormat):
    """Hosts require a prompt's fields to have these types."""

    arguments: list[_ArgumentFormat] | None = None


FORMAT_BY_KIND: dict[ToolKind, type] = {
    ToolKind.RESOURCE: _ResourceFormat,
    ToolKind.TEMPLATE: _ResourceFormat,
    ToolKind.PROMPT: _PromptFormat,
}


def find_format_error(kind: ToolKind, body: Json) -> str:
    """Return what is wrong with a resource, a template or a prompt. One such item makes a host drop its whole list."""
    try:
        msgspec.convert(body, FORMAT_BY_KIND.get(kind, dict))
    except msgspec.ValidationError as error:
        return str(error)
    return ""


class Definition:
    """This wraps one definition's JSON, and caches what is computed from it."""

    def __init__(self, body: Json) -> None:
        self.body = body

    @classmethod
    def from_stored(cls, text: str) -> "Definition":
        """Read a stored definition. The limits are checked again, because an earlier release had none."""
        try:
            body = msgspec.json.decode(text, type=Json)
        except (ValueError, RecursionError):
            return cls(build_unusable_body(f"it cannot be read, or is nested deeper than the limit of {MAX_DEPTH}"))
        return cls.from_untrusted(body)

    @classmethod
    def from_untrusted(cls, body: Json) -> "Definition":
        """Return the definition or, if it exceeds a limit, an unusable one that says which."""
        exceeded = find_exceeded_limit(body)
        return cls(build_unusable_body(exceeded) if exceeded else body)

    @property
    def why_unusable(self) -> str:
        """Return why the server's definition could not be stored, or an empty string if it was."""
        return str(self.body.get(UNUSABLE_KEY, ""))

    @cached_property
    def fingerprint(self) -> str:
        return hash_json(self.body)

    @cached_property
    def structure_fingerprint(self) -> str:
        """Return a hash that is the same for definitions that differ only in their texts."""
        return hash_json(_strip_texts(self.body))

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.body.get("inputSchema", {}))

    @cached_property
    def _output_schema(self) -> Schema:
        return Schema(self.body.get("outputSchema") or {}, formats=True)

    def matches_output_schema(self, structured: Any) -> bool:
        return self._output_schema.accepts(structured)

    @cached_property
    def error(self) -> str:
        """Return what is wrong with this as a tool. A host that is sent one such tool drops the whole list."""
        if self.why_unusable:
            return self.why_unusable
        try:
            msgspec.convert(self.body, _ToolFormat)
        except msgspec.ValidationError as error:
            return str(error)
        return self.schema.error

    @cached_property
    def has_header_arguments(self) -> bool:
        """Return whether stateless protocol versions repeat some of its arguments in HTTP headers."""
        return b'"x-mcp-header"' in msgspec.json.encode(self.body.get("inputSchema"))

    @property
    def description(self) -> str:
        text = self.body.get("description")
        return text if isinstance(text, str) else ""
