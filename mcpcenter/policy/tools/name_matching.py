"""This module finds the tools that a name or pattern in the policy means.

A tool has two names: the server's own (`get_salaries`) and the exposed one that hosts see (`shop_get_salaries`). An
entry's reading says which of them it is compared with. A row that restricts is matched against both. A row that gives
access keeps, for each entry, the one reading that it had when it was saved, so that nothing a server calls its tools
later can change what the entry means.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from mcpcenter.policy.patterns import Patterns, is_pattern
from mcpcenter.policy.skill_expressions import SKILLS_SERVER

# The readings, as they are stored. `exposed:SERVER` is the exposed name of that server's tools only.
OWN_NAME = "own"
EXPOSED_NAME = "exposed"
PENDING_NAME = "pending"  # Matches nothing until discovery shows which name it is.
EITHER_NAME = "either"

COMMAS = "[,，、]"
URI_START = r"[A-Za-z][A-Za-z0-9+.-]*:"
# A URI may hold a comma, so only one that is followed by another URI separates.
BETWEEN_URIS = re.compile(rf"\s*{COMMAS}\s*(?={URI_START}/)|\s*(?:,\s+|[，、]\s*)(?={URI_START}\S)")


def split_names(text: str) -> list[str]:
    """Return the names in a text that may list several with commas."""
    is_uri = re.match(rf"\s*(?:{URI_START}|\S*?://)", text.partition(",")[0])
    parts = BETWEEN_URIS.split(text) if is_uri else re.split(COMMAS, text)
    return [part.strip() for part in parts if part.strip()]


def format_exposed_prefix(server: str) -> str:
    """Return the text with which the exposed names of a server's tools begin."""
    return f"{server.replace('-', '_')}_"


class ToolNameMatcher(Patterns):
    """This matches tools against a row's entries, each by its reading. `in` tests only the server's own names."""

    __slots__ = ("_exposed", "_readings")

    def __init__(self, readings: Mapping[str, str]) -> None:
        super().__init__(text for text, reading in readings.items() if reading in (OWN_NAME, EITHER_NAME))
        self._readings = tuple(readings.items())
        by_server = defaultdict[str, list[str]](list)
        for text, reading in readings.items():
            if reading not in (OWN_NAME, PENDING_NAME):
                by_server[reading.partition(":")[2]].append(text)
        self._exposed = [(server, Patterns(texts)) for server, texts in by_server.items()]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ToolNameMatcher) and self._readings == other._readings

    def __hash__(self) -> int:
        return hash(self._readings)

    def __bool__(self) -> bool:
        return bool(self._readings)

    def covers(self, server: str, name: str, exposed_name: str) -> bool:
        """Return whether an entry matches the tool, by the name that the entry's reading calls for."""
        if name in self:
            return True
        if not self._exposed:
            return False
        return any(slug in ("", server) and exposed_name in names for slug, names in self._exposed)


def build_either_name_matcher(texts: Iterable[str]) -> ToolNameMatcher:
    """Return a matcher for both names of a tool. An entry that has commas also matches by each part."""
    return ToolNameMatcher({name: EITHER_NAME for text in texts for name in (text, *split_names(text))})


class KnownTool(NamedTuple):
    """This holds the names of one tool or skill that the center knows."""

    id: int
    server: str
    section: str
    name: str
    exposed_name: str
    is_template: bool = False
    is_offered: bool = True
    was_found: bool = True  # False for one that only a policy file has named.
    grade: str = ""


class AmbiguousNameError(Exception):
    """An entry is the own name of one tool and the exposed name of another."""

    def __init__(self, by_own_name: KnownTool, by_exposed_name: KnownTool) -> None:
        self.by_own_name = by_own_name
        self.by_exposed_name = by_exposed_name


@dataclass(frozen=True)
class NameScope:
    """A scope holds the tools that one list of names can mean, and resolves entries against them."""

    tools: Sequence[KnownTool]
    server: str | None  # None for a row that is for all servers.
    servers: Collection[str]
    undiscovered: Collection[str]
    _matches: dict[tuple[str, str], list[KnownTool]] = field(default_factory=dict)

    @cached_property
    def _by_name(self) -> Mapping[str, list[KnownTool]]:
        by_name = defaultdict[str, list[KnownTool]](list)
        for tool in self.tools:
            for name in {tool.name, tool.exposed_name}:
                by_name[name].append(tool)
        return by_name

    def has_name(self, text: str) -> bool:
        return text in self._by_name

    def split(self, text: str) -> list[str]:
        """Return the entries in a text. A tool's real name stays whole, whatever it holds."""
        return [text] if self.has_name(text) else split_names(text)

    def find_matches(self, text: str, reading: str) -> list[KnownTool]:
        """Return the tools that an entry matches under this reading."""
        if (text, reading) not in self._matches:
            self._matches[text, reading] = self._search(text, reading)
        return self._matches[text, reading]

    def _search(self, text: str, reading: str) -> list[KnownTool]:
        """Match by name or else, for a URI, by the templates and resources that could serve it."""
        matcher = ToolNameMatcher({text: reading})
        candidates = self.tools if is_pattern(text) else self._by_name.get(text, ())
        matches = [tool for tool in candidates if matcher.covers(tool.server, tool.name, tool.exposed_name)]
        if matches or reading not in (OWN_NAME, EITHER_NAME) or ":" not in text:
            return matches
        denied = matcher if reading == EITHER_NAME else None
        return [tool for tool in self.tools if _may_serve(tool, text, denied)]

    def find_offered_matches(self, text: str, reading: str) -> list[KnownTool]:
        """Return the matches that their servers offer now."""
        return [tool for tool in self.find_matches(text, reading) if tool.is_offered]

    def find_server_by_prefix(self, text: str) -> str | None:
        """Return the server whose exposed names begin as the text does."""
        candidates = [slug for slug in self.servers if text.startswith(format_exposed_prefix(slug))]
        return max(candidates, key=len, default=None)

    def awaits_discovery(self, text: str) -> bool:
        """Return whether the entry is for one particular server whose tools are not known yet."""
        return (self.server or self.find_server_by_prefix(text)) in self.undiscovered

    def may_be_discovered(self, text: str) -> bool:
        """Return whether a server that has not been discovered could turn out to have this name."""
        if self.server or self.find_server_by_prefix(text):
            return self.awaits_discovery(text)
        has_no_servers = set(self.servers) <= {SKILLS_SERVER}
        return has_no_servers or bool(self.undiscovered)

    def _find_discovered_matches(self, text: str, reading: str) -> list[KnownTool]:
        return [tool for tool in self.find_matches(text, reading) if tool.was_found]

    def choose_grant_reading(self, text: str) -> str:
        """Return how a grant or an approver row reads the entry. Raise AmbiguousNameError if both readings match.

        A pattern is an exposed name only if it begins with a server's name: `s*` must not come to mean all of `shop`.
        """
        server = self.find_server_by_prefix(text)
        own = self._find_discovered_matches(text, OWN_NAME)
        if is_pattern(text):
            exposed = self._find_discovered_matches(text, f"{EXPOSED_NAME}:{server}") if server else []
        else:
            exposed = self._find_discovered_matches(text, EXPOSED_NAME)
        if server in self.undiscovered and all(tool.server != server for tool in [*own, *exposed]):
            return PENDING_NAME
        others = [tool for tool in own if tool not in exposed] if exposed else []
        if others:
            raise AmbiguousNameError(others[0], exposed[0])
        if exposed and not own:
            return f"{EXPOSED_NAME}:{exposed[0].server}"
        if own or server is None:
            return OWN_NAME
        # A server may begin its own names with its name, as git does. Another server gets no say in that.
        return PENDING_NAME if self.server not in (None, SKILLS_SERVER) else f"{EXPOSED_NAME}:{server}"

    def choose_token_reading(self, text: str) -> str:
        """Return how a token's narrowing reads the entry. The name that its host sees comes first."""
        if self._find_discovered_matches(text, EXPOSED_NAME):
            return EXPOSED_NAME
        server = self.find_server_by_prefix(text)
        if any(server in (None, tool.server) for tool in self._find_discovered_matches(text, OWN_NAME)):
            return OWN_NAME
        return PENDING_NAME if self.may_be_discovered(text) else EXPOSED_NAME


def _may_serve(tool: KnownTool, uri: str, denied: Patterns | None) -> bool:
    """Return whether a URI, or a pattern of URIs, can be read through this template, or denies this resource."""
    if not tool.is_template:
        return denied is not None and tool.section == "resources" and denied.matches_normalized_uri(tool.name)
    start = tool.name.partition("{")[0]
    return uri.startswith(start) or (is_pattern(uri) and start.startswith(uri.partition("*")[0]))


class ToolDirectory:
    """The directory holds the names of all the tools and skills that the center knows."""

    def __init__(self, tools: Iterable[KnownTool], servers: Collection[str], undiscovered: Collection[str]) -> None:
        self.tools = list(tools)
        self.servers = servers
        self.undiscovered = undiscovered
        self._scopes: dict[tuple[str | None, tuple[str, ...]], NameScope] = {}

    @cached_property
    def _by_server(self) -> Mapping[str, list[KnownTool]]:
        by_server = defaultdict[str, list[KnownTool]](list)
        for tool in self.tools:
            by_server[tool.server].append(tool)
        return by_server

    def get_scope(self, server: str | None, sections: tuple[str, ...]) -> NameScope:
        """Return the scope of these sections on one server, or on all servers if `server` is None."""
        if (server, sections) not in self._scopes:
            self._scopes[server, sections] = self._build_scope(server, sections)
        return self._scopes[server, sections]

    def _build_scope(self, server: str | None, sections: tuple[str, ...]) -> NameScope:
        if server:
            tools = self._by_server.get(server, [])
            servers = [server]
        else:
            tools = self.tools
            servers = list(self.servers)
            if "skills" in sections:
                servers.append(SKILLS_SERVER)
        undiscovered = {slug for slug in servers if slug in self.undiscovered}
        return NameScope([tool for tool in tools if tool.section in sections], server, servers, undiscovered)
