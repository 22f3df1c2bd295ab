"""This module converts between a skill's inputs and steps and the fields of the skill editor."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django.http import QueryDict

from mcpcenter.console.forms.posted_values import normalize_newlines
from mcpcenter.console.forms.tool_arguments import list_required_arguments
from mcpcenter.policy.skill_expressions import FROM_KEY, parse_typed_value
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

# An argument's value is typed in one of these modes, or as an expression, whose mode is FROM_KEY.
TEXT_MODE = "text"
JSON_MODE = "json"


def build_input_rows(inputs: Json) -> list[tuple[str, Json, str]]:
    """Return the name, schema and default of each input, and an empty row for a new one."""
    rows = [(name, schema, _format_value(schema.get("default", ""))) for name, schema in inputs.items()]
    return [*rows, ("", {}, "")]


def build_step_context(step: Json, policy: CenterSnapshot) -> Json:
    """Return a step with its tool's grade, and with a row for each argument that it has or its tool takes."""
    tool = policy.find_tool(ToolKind.TOOL, step["tool"], step["server"])
    properties = tool.definition.schema.properties if tool else {}
    required = list_required_arguments(tool.definition) if tool else ()
    rows = []
    for name in properties | step["arguments"]:
        declared_schema = properties.get(name)
        schema = declared_schema if isinstance(declared_schema, dict) else {}
        if name in step["arguments"]:
            mode, text = _format_argument(step["arguments"][name])
        else:
            mode = TEXT_MODE if schema.get("type") == "string" else JSON_MODE
            text = ""
        description = schema.get("description", "")
        rows.append(
            {"name": name, "mode": mode, "text": text, "is_required": name in required, "description": description}
        )
    return step | {"rows": rows, "grade": tool and tool.grade}


def parse_inputs(posted: QueryDict, stored_inputs: Json) -> Json:
    """Return the posted inputs. Each keeps the keys of its stored schema for which the editor has no field."""
    inputs = {}
    rows = _iter_posted_rows(posted, "input", "input_type", "input_about", "input_default")
    for typed_name, input_type, description, default in rows:
        name = typed_name.strip()
        if not name:
            continue
        stored_schema = stored_inputs.get(name, {})
        schema = {key: value for key, value in stored_schema.items() if key not in ("description", "default")}
        schema["type"] = input_type
        if description:
            schema["description"] = description
        if default or stored_schema.get("default") == "":
            schema["default"] = parse_typed_value(default, input_type)
        inputs[name] = schema
    return inputs


def parse_steps(posted: QueryDict) -> list[Json]:
    """Return the posted steps. An argument whose field is empty is left out."""
    steps = []
    for index, (step_id, server, tool) in enumerate(_iter_posted_rows(posted, "step", "step_server", "step_tool")):
        rows = _iter_posted_rows(posted, f"argument_{index}", f"mode_{index}", f"value_{index}")
        arguments = {name: _parse_argument(mode, text) for name, mode, text in rows if text}
        steps.append({"id": step_id.strip(), "server": server, "tool": tool, "arguments": arguments})
    return steps


def _iter_posted_rows(posted: QueryDict, *names: str) -> Iterator[tuple[str, ...]]:
    """Yield the rows of a table whose columns are posted as repeated fields with these names."""
    for row in zip(*map(posted.getlist, names), strict=False):
        yield tuple(map(normalize_newlines, row))


def _format_value(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _format_argument(value: Any) -> tuple[str, str]:
    """Return the mode and the text that `_parse_argument` turns back into this value."""
    if isinstance(value, dict) and value.keys() == {FROM_KEY}:
        return FROM_KEY, _format_value(value[FROM_KEY])
    if value and isinstance(value, str):
        return TEXT_MODE, value
    # An empty field leaves the argument out, so an empty text is shown as JSON, in quotes.
    return JSON_MODE, msgspec.json.encode(value).decode()


def _parse_argument(mode: str, text: str) -> Any:
    if mode == FROM_KEY:
        return {FROM_KEY: text.strip()}
    return text if mode == TEXT_MODE else parse_typed_value(text)
