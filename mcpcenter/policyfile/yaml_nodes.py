"""This module reads YAML into nodes that know their line, so that every error can name it."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.utils.translation import gettext as _
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from mcpcenter.models.name_errors import suggest_name

MAX_FILE_BYTES = 16 << 20
MAX_VALUES = 10_000
MAX_DEPTH = 32
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class PolicyError(Exception):
    """A policy file cannot be applied because of what stands on one of its lines."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(_("line %(line)d: %(text)s") % {"line": line, "text": text})


@dataclass(frozen=True, slots=True)
class Node:
    """A node is a YAML value that is read as the type that its place calls for, so the user name 007 stays 007.

    Each reading method raises PolicyError if the value is of another type.
    """

    yaml: object
    line: int
    label: str  # The keys that lead to it, such as `servers.orders.url`.

    def build_error(self, text: str) -> PolicyError:
        return PolicyError(self.line, f"{self.label}: {text}".strip(" :"))

    @property
    def is_empty(self) -> bool:
        return self.yaml is None or (isinstance(self.yaml, ScalarNode) and str(self.yaml.tag).endswith(":null"))

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.yaml, MappingNode)

    @property
    def is_scalar(self) -> bool:
        return isinstance(self.yaml, ScalarNode)

    def section(self, key: str) -> dict[str, "Node"]:
        """Return the entries of the mapping under this key, or none if the key is absent."""
        node = self.entries().get(key)
        return node.entries() if node else {}

    def value(self) -> Any:
        """Return the value as JSON data, for a place that may hold any type."""
        counter = count(1)

        def read(node: Node, depth: int) -> Any:
            if next(counter) > MAX_VALUES or depth > MAX_DEPTH:  # An alias may stand for much, or for itself.
                raise self.build_error(_("the file is nested too deeply."))
            if node.is_mapping:
                return {key: read(child, depth + 1) for key, child in node.entries().items()}
            if not node.is_scalar:
                return [read(child, depth + 1) for child in node.items()]
            return node._read_by_tag()

        return read(self, 0)

    def _read_by_tag(self) -> object:
        if self.is_empty:
            return None
        tag = str(getattr(self.yaml, "tag", "")).rpartition(":")[2]
        if tag in ("int", "float"):
            return self.number()
        return self.boolean() if tag == "bool" else self.text()

    def entries(self) -> dict[str, "Node"]:
        """Return a mapping's values by key, including those that it merges in with `<<`."""
        if self.is_empty:
            return {}
        if not isinstance(self.yaml, MappingNode):
            raise self.build_error(_("expected keys with values, such as `name: value`, with a space after the colon."))
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key, value in self.yaml.value:
            line = key.start_mark.line + 1
            name = Node(key, line, self.label).text()
            node = Node(value, line, f"{self.label}.{name}".lstrip("."))
            if name in own:
                raise node.build_error(_("this key already stands on line %(line)d.") % {"line": own[name].line})
            if name == "<<":
                sources = [node] if node.is_mapping else node.items()
                for source in sources:
                    merged = source.entries() | merged
            else:
                own[name] = node
        return merged | own

    def fields(self, known: Collection[str]) -> dict[str, "Node"]:
        """Return a mapping's values by key, and refuse any key that is not known."""
        entries = self.entries()
        for name, node in entries.items():
            if name not in known:
                text = _('there is no key "%(name)s" here.') % {"name": name}
                raise node.build_error(f"{text} {suggest_name(name, known)}")
        return entries

    def items(self) -> list["Node"]:
        """Return the items of a list."""
        if self.is_empty:
            return []
        if not isinstance(self.yaml, SequenceNode):
            raise self.build_error(_("expected a list, such as `[a, b]`."))
        return [Node(item, item.start_mark.line + 1, self.label) for item in self.yaml.value]

    def text(self) -> str:
        if not isinstance(self.yaml, ScalarNode):
            raise self.build_error(_("expected a single value."))
        return "" if self.is_empty else str(self.yaml.value)

    def texts(self) -> list[str]:
        return [item.text() for item in self.items()]

    def one_or_more(self) -> list[str]:
        """Return a list of texts, for which a single text may stand."""
        return [self.text()] if self.is_scalar else self.texts()

    def number(self) -> float:
        try:
            return msgspec.json.decode(self.text().replace("_", ""), type=int | float)
        except ValueError:
            raise self.build_error(_("expected a number.")) from None

    def pairs(self) -> dict[str, str]:
        """Return a mapping whose values are texts."""
        return {name: node.text() for name, node in self.entries().items()}

    def command(self) -> list[str]:
        """Return a command's words, which are written as a list or as one line that is split as a shell would."""
        try:
            return shlex.split(self.text()) if self.is_scalar else self.texts()
        except ValueError as error:
            raise self.build_error(str(error)) from None

    def boolean(self) -> bool:
        text = self.text().lower()
        if text not in BOOLEANS:
            raise self.build_error(_("expected true or false."))
        return BOOLEANS[text]

    def integer(self) -> int:
        try:
            return int(self.text())
        except ValueError:
            raise self.build_error(_("expected a whole number.")) from None

    def choice(self, known: Collection[str]) -> str:
        """Return a text that must be one of those known."""
        name = self.text()
        if name not in known:
            text = _('"%(name)s" does not exist.') % {"name": name}
            raise self.build_error(f"{text} {suggest_name(name, known)}")
        return name

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Turn a ValidationError in the block into a PolicyError at this node, or at the key of the field concerned."""
        try:
            yield
        except ValidationError as error:
            field, messages = next(iter(error.update_error_dict({}).items()))
            node = self.entries().get(field, self) if self.is_mapping and field != NON_FIELD_ERRORS else self
            raise node.build_error(" ".join(ValidationError(messages).messages)) from None


def list_items(node: Node | None) -> list[Node]:
    """Return the items of a list that the file may have left out."""
    return node.items() if node else []


def parse_policy(content: bytes) -> Node:
    """Return the root node of a policy file. Raise PolicyError if it is too large or is not YAML."""
    if len(content) > MAX_FILE_BYTES:
        raise PolicyError(1, _("the file is over the limit of %(size)d MiB.") % {"size": MAX_FILE_BYTES >> 20})
    try:
        return Node(YAML(typ="safe", pure=True).compose(content), 1, "")
    except MarkedYAMLError as error:
        lines = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        context = error.context and f"{error.context} (line {lines[-1]})"
        cause = ", ".join(filter(None, [context, error.problem]))
        fix = _("Indent with spaces, close every bracket and quote, and put a value that begins with * in quotes.")
        raise PolicyError(lines[0], f"{cause}. {fix}") from None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise PolicyError(line, _("this is not UTF-8 text. Save the file as UTF-8.")) from None
    except RecursionError:
        raise PolicyError(1, _("the file is nested too deeply.")) from None
