"""What a skill's steps take from its inputs and from each other. It is JMESPath, and nothing else is evaluated."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from mcpcenter.policy.words import Json

SKILLS = "skill"  # In place of a server's name.
FROM, VALUE = "from", "value"
TYPES = ("string", "integer", "number", "boolean", "array", "object")


def _only(value: Any, key: str) -> bool:
    return isinstance(value, dict) and value.keys() == {key}


def expressions_in(value: Any) -> Iterator[Any]:
    if _only(value, FROM):
        yield value[FROM]
    elif isinstance(value, dict | list) and not _only(value, VALUE):
        for item in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(item)


def typed(text: str, kind: str | None = None) -> Any:
    """What is not JSON stays text, which the schema then refuses by name if it wants something else."""
    try:
        return text if kind == "string" else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def literal(value: Any) -> Any:
    """Written so that no part of it is taken for an expression."""
    return {VALUE: value} if list(expressions_in(value)) or filled(value, {}) != value else value


def filled(value: Any, known: Json) -> Any:
    if _only(value, FROM):
        return evaluate(value[FROM], known)
    if _only(value, VALUE):
        return value[VALUE]
    if isinstance(value, dict):
        return {key: filled(item, known) for key, item in value.items()}
    return [filled(item, known) for item in value] if isinstance(value, list) else value


def arguments_of(written: Json, known: Json) -> Json:
    """One whose expression finds nothing is left out, and the tool's schema says whether that will do."""
    values = {name: filled(value, known) for name, value in written.items()}
    return {name: value for name, value in values.items() if value is not None or not _only(written[name], FROM)}


def evaluate(expression: str, known: Json) -> Any:
    """Raises ValueError if a function is given the wrong type."""
    try:
        return jmespath.search(expression, known)
    except (JMESPathError, TypeError) as error:
        raise ValueError(f"{expression}: {type(error).__name__}") from None


def references(expression: str) -> list[tuple[str, str]]:
    """Such as ("steps", "verify"), for each path that starts at the top. Raises ValueError for bad syntax."""
    try:
        return list(_references(dict(jmespath.compile(expression).parsed)))
    except (JMESPathError, RecursionError) as error:
        raise ValueError(str(error).partition("\n")[0].rstrip(":")) from None


def _references(node: Json) -> Iterator[tuple[str, str]]:
    children = [child for child in node["children"] if isinstance(child, dict)]
    if node["type"] == "field":
        yield node["value"], ""
    elif node["type"] == "subexpression" and children[0]["type"] == "field":
        yield children[0]["value"], next(_references(children[1]), ("", ""))[0]
    elif node["type"] != "expref":
        # In these, all but the first part look at what the first has found.
        is_chain = node["type"].endswith(("projection", "subexpression", "index_expression", "pipe"))
        for child in children[:1] if is_chain else children:
            yield from _references(child)


def compared(expression: str, known: Json) -> Any:
    """The value that an expectation is about: the left side of its comparison, or its function's first argument."""
    node = jmespath.compile(expression).parsed
    if node["type"] in ("comparator", "function_expression") and node["children"]:
        node = node["children"][0]
    with suppress(JMESPathError, TypeError):
        return TreeInterpreter().visit(node, known)
    return None


def input_schema(inputs: Json) -> Json:
    """An input is required unless it has a default, or says `required: false`."""
    required = [name for name, form in inputs.items() if "default" not in form and form.get("required") is not False]
    properties = {
        name: {key: value for key, value in form.items() if not (key == "required" and isinstance(value, bool))}
        for name, form in inputs.items()
    }
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
