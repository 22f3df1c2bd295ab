"""What a skill's steps take from its inputs and from each other. It is JMESPath, and nothing else is evaluated."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from mcpcenter.policy.types import Json

SKILLS_SERVER = "skill"  # In place of a server's name.
FROM_KEY, VALUE_KEY = "from", "value"
INPUT_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def _has_only_key(value: Any, key: str) -> bool:
    return isinstance(value, dict) and value.keys() == {key}


def find_expressions(value: Any) -> Iterator[Any]:
    if _has_only_key(value, FROM_KEY):
        yield value[FROM_KEY]
    elif isinstance(value, dict | list) and not _has_only_key(value, VALUE_KEY):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_expressions(item)


def parse_typed_value(text: str, kind: str | None = None) -> Any:
    """What is not JSON stays text, which the schema then refuses by name if it wants something else."""
    try:
        return text if kind == "string" else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def escape_literal(value: Any) -> Any:
    """Written so that no part of it is taken for an expression."""
    return {VALUE_KEY: value} if list(find_expressions(value)) or resolve_expressions(value, {}) != value else value


def resolve_expressions(value: Any, known: Json) -> Any:
    if _has_only_key(value, FROM_KEY):
        return evaluate(value[FROM_KEY], known)
    if _has_only_key(value, VALUE_KEY):
        return value[VALUE_KEY]
    if isinstance(value, dict):
        return {key: resolve_expressions(item, known) for key, item in value.items()}
    return [resolve_expressions(item, known) for item in value] if isinstance(value, list) else value


def build_step_arguments(written: Json, known: Json) -> Json:
    """One whose expression finds nothing is left out, and the tool's schema says whether that will do."""
    values = {name: resolve_expressions(value, known) for name, value in written.items()}
    return {
        name: value for name, value in values.items() if value is not None or not _has_only_key(written[name], FROM_KEY)
    }


def evaluate(expression: str, known: Json) -> Any:
    """Raises ValueError if a function is given the wrong type."""
    try:
        return jmespath.search(expression, known)
    except (JMESPathError, TypeError) as error:
        raise ValueError(f"{expression}: {type(error).__name__}") from None


def list_references(expression: str) -> list[tuple[str, str]]:
    """Such as ("steps", "verify"), for each path that starts at the top. Raises ValueError for bad syntax."""
    try:
        return list(_find_references(dict(jmespath.compile(expression).parsed)))
    except (JMESPathError, RecursionError) as error:
        raise ValueError(str(error).partition("\n")[0].rstrip(":")) from None


def _find_references(node: Json) -> Iterator[tuple[str, str]]:
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "field":
        yield node["value"], ""
    elif node["type"] == "subexpression" and children[0]["type"] == "field":
        yield children[0]["value"], next(_find_references(children[1]), ("", ""))[0]
    elif node["type"] != "expref":
        # In these, all but the first part look at what the first has found.
        is_chain = node["type"].endswith(("projection", "subexpression", "index_expression", "pipe"))
        for child in children[:1] if is_chain else children:
            yield from _find_references(child)


def evaluate_compared_value(expression: str, known: Json) -> Any:
    """The value that an expectation is about: the left side of its comparison, or its function's first argument."""
    node = jmespath.compile(expression).parsed
    if node["type"] in ("comparator", "function_expression") and node["children"]:
        node = node["children"][0]
    with suppress(JMESPathError, TypeError):
        return TreeInterpreter().visit(node, known)
    return None


def build_input_schema(inputs: Json) -> Json:
    """An input is required unless it has a default, or says `required: false`."""
    required = [name for name, form in inputs.items() if "default" not in form and form.get("required") is not False]
    properties = {
        name: {key: value for key, value in form.items() if not (key == "required" and isinstance(value, bool))}
        for name, form in inputs.items()
    }
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
