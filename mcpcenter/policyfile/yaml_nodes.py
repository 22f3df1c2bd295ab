"""Reading YAML so that every complaint has its line."""

import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.utils.translation import gettext as _
from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from mcpcenter.models.name_errors import suggest_name as suggest_name

MAX_FILE_BYTES = 16 << 20
MAX_VALUES, MAX_DEPTH = 10_000, 32
FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class PolicyError(Exception):
    def __init__(self, line: int, text: str) -> None:
        super().__init__(_("line %(line)d: %(text)s") % {"line": line, "text": text})


@dataclass(frozen=True, slots=True)
class Node:
    """A value, read as whatever its place calls for: the user name 007 stays 007."""

    yaml: object
    line: int
    label: str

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
        return found.entries() if (found := self.entries().get(key)) else {}

    def value(self) -> Any:
        """As JSON, for a place that has no form of its own."""
        room = iter(range(MAX_VALUES))  # An alias may stand for much, or for itself.

        def read(node: Node, depth: int) -> Any:
            if next(room, None) is None or depth > MAX_DEPTH:
                raise self.build_error(_("the file is nested too deeply."))
            if node.is_mapping:
                return {key: read(each, depth + 1) for key, each in node.entries().items()}
            if not node.is_scalar:
                return [read(each, depth + 1) for each in node.items()]
            kind = str(getattr(node.yaml, "tag", "")).rpartition(":")[2]
            return (
                None
                if node.is_empty
                else {"int": node.number, "float": node.number, "bool": node.boolean}.get(kind, node.text)()
            )

        return read(self, 0)

    def entries(self) -> dict[str, "Node"]:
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
                for source in [node] if node.is_mapping else node.items():
                    merged = source.entries() | merged
            else:
                own[name] = node
        return merged | own

    def fields(self, known: Collection[str]) -> dict[str, "Node"]:
        entries = self.entries()
        for name, node in entries.items():
            if name not in known:
                raise node.build_error(
                    _('there is no key "%(name)s" here.') % {"name": name} + " " + suggest_name(name, known)
                )
        return entries

    def items(self) -> list["Node"]:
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
        return [self.text()] if isinstance(self.yaml, ScalarNode) else self.texts()

    def number(self) -> float:
        try:
            return msgspec.json.decode(self.text().replace("_", ""), type=int | float)
        except ValueError:
            raise self.build_error(_("expected a number.")) from None

    def pairs(self) -> dict[str, str]:
        return {name: node.text() for name, node in self.entries().items()}

    def command(self) -> list[str]:
        try:
            return shlex.split(self.text()) if isinstance(self.yaml, ScalarNode) else self.texts()
        except ValueError as error:
            raise self.build_error(str(error)) from None

    def boolean(self) -> bool:
        if self.text().lower() not in FLAGS:
            raise self.build_error(_("expected true or false."))
        return FLAGS[self.text().lower()]

    def integer(self) -> int:
        try:
            return int(self.text())
        except ValueError:
            raise self.build_error(_("expected a whole number.")) from None

    def choice(self, known: Collection[str]) -> str:
        if (name := self.text()) not in known:
            raise self.build_error(_('"%(name)s" does not exist.') % {"name": name} + " " + suggest_name(name, known))
        return name

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """What a table refuses is reported at this node, or at the key of the field concerned."""
        try:
            yield
        except ValidationError as error:
            field, messages = next(iter(error.update_error_dict({}).items()))
            at_fault = self.entries().get(field, self) if self.is_mapping and field != NON_FIELD_ERRORS else self
            raise at_fault.build_error(" ".join(ValidationError(messages).messages)) from None


def parse_policy(content: bytes) -> Node:
    if len(content) > MAX_FILE_BYTES:
        raise PolicyError(1, _("the file is over the limit of %(size)d MiB.") % {"size": MAX_FILE_BYTES >> 20})
    try:
        return Node(YAML(typ="safe", pure=True).compose(content), 1, "")
    except MarkedYAMLError as error:
        lines = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        cause = ", ".join(filter(None, [error.context and f"{error.context} (line {lines[-1]})", error.problem]))
        fix = _("Indent with spaces, close every bracket and quote, and put a value that begins with * in quotes.")
        raise PolicyError(lines[0], f"{cause}. {fix}") from None
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise PolicyError(line, _("this is not UTF-8 text. Save the file as UTF-8.")) from None
    except RecursionError:
        raise PolicyError(1, _("the file is nested too deeply.")) from None
