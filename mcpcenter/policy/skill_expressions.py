"""A skill's steps take values from its inputs and from earlier steps through JMESPath expressions.

In a step's arguments, `{"from": EXPRESSION}` is evaluated and `{"value": X}` stands for X as it is. Nothing else is
evaluated.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from mcpcenter.policy.types import Json

SKILLS_SERVER = "skill"  # Skills are listed as the tools of a server with this name.
FROM_KEY = "from"
VALUE_KEY = "value"
INPUT_TYPES = ("string", "integer", "number", "boolean", "array", "object")


def _has_only_key(value: Any, key: str) -> bool:
    return isinstance(value, dict) and value.keys() == {key}


def find_expressions(value: Any) -> Iterator[Any]:
    """Yield each expression in a step's argument, at any depth."""
    if _has_only_key(value, FROM_KEY):
        yield value[FROM_KEY]
    elif isinstance(value, dict | list) and not _has_only_key(value, VALUE_KEY):
        for item in value.values() if isinstance(value, dict) else value:
            yield from find_expressions(item)


def parse_typed_value(text: str, kind: str | None = None) -> Any:
    """Read what a person typed as JSON, unless a string is wanted.

    What is not JSON stays text. If the schema wants something else, it then refuses the argument by name.
    """
    try:
        return text if kind == "string" else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def escape_literal(value: Any) -> Any:
    """Return the value written so that no part of it is taken for an expression."""
    needs_escaping = bool(list(find_expressions(value))) or resolve_expressions(value, {}) != value
    return {VALUE_KEY: value} if needs_escaping else value


def resolve_expressions(value: Any, context: Json) -> Any:
    """Return a copy of the value with each expression replaced by what it finds in the context."""
    if _has_only_key(value, FROM_KEY):
        return evaluate(value[FROM_KEY], context)
    if _has_only_key(value, VALUE_KEY):
        return value[VALUE_KEY]
    if isinstance(value, dict):
        return {key: resolve_expressions(item, context) for key, item in value.items()}
    return [resolve_expressions(item, context) for item in value] if isinstance(value, list) else value


def build_step_arguments(written: Json, context: Json) -> Json:
    """Return a step's arguments with their expressions resolved.

    An argument whose expression finds nothing is left out, and the tool's schema decides whether that is allowed.
    """
    values = {name: resolve_expressions(value, context) for name, value in written.items()}
    return {
        name: value for name, value in values.items() if value is not None or not _has_only_key(written[name], FROM_KEY)
    }


def evaluate(expression: str, context: Json) -> Any:
    """Return what the expression finds. Raise ValueError if a function is given the wrong type."""
    try:
        return jmespath.search(expression, context)
    except (JMESPathError, TypeError) as error:
        raise ValueError(f"{expression}: {type(error).__name__}") from None


def list_references(expression: str) -> list[tuple[str, str]]:
    """Return the first two names of each path that starts at the top, such as `("steps", "verify")`.

    Raise ValueError for bad syntax.
    """
    try:
        return list(_find_references(dict(jmespath.compile(expression).parsed)))
    except (JMESPathError, RecursionError) as error:
        raise ValueError(str(error).partition("\n")[0].rstrip(":")) from None


def _find_references(node: Json) -> Iterator[tuple[str, str]]:
    """Yield the references in one node of a parsed expression."""
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "field":
        yield node["value"], ""
    elif node["type"] == "subexpression" and children[0]["type"] == "field":
        yield children[0]["value"], next(_find_references(children[1]), ("", ""))[0]
    elif node["type"] != "expref":
        # In a chain, only the first part starts at the top. The others look at what it has found.
        is_chain = node["type"].endswith(("projection", "subexpression", "index_expression", "pipe"))
        for child in children[:1] if is_chain else children:
            yield from _find_references(child)


def evaluate_compared_value(expression: str, context: Json) -> Any:
    """Return the value that an expectation tests: its comparison's left side, or its function's first argument."""
    node = jmespath.compile(expression).parsed
    if node["type"] in ("comparator", "function_expression") and node["children"]:
        node = node["children"][0]
    with suppress(JMESPathError, TypeError):
        return TreeInterpreter().visit(node, context)
    return None


def build_input_schema(inputs: Json) -> Json:
    """Return the JSON schema of a skill's inputs. Each is required unless it has a default or `required: false`."""
    properties = {}
    required = []
    for name, schema in inputs.items():
        properties[name] = dict(schema)
        if isinstance(schema.get("required"), bool):  # JSON Schema allows only a list under this key.
            del properties[name]["required"]
        if "default" not in schema and schema.get("required") is not False:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
