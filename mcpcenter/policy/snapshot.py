"""The policy at one version, as plain values. Times are seconds since the epoch."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import Any

from mcpcenter.policy.limits import Limit
from mcpcenter.policy.patterns import Patterns, normalize_uri
from mcpcenter.policy.rules.argument_paths import PathStep
from mcpcenter.policy.rules.violations import RuleCheck
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import SECTION_BY_KIND, Grade, Json, ToolKind, ToolState

ABSENT_STATES = (ToolState.EXPECTED, ToolState.GONE)


@dataclass(frozen=True, slots=True)
class ApprovalTerms:
    approvals: int = 0
    minutes_to_decide: int = 240
    minutes_to_run: int = 60
    requester_confirms: bool = False


DEFAULT_APPROVAL_TERMS = {
    Grade.LOW: ApprovalTerms(),
    Grade.MEDIUM: ApprovalTerms(),
    Grade.HIGH: ApprovalTerms(1),
    Grade.CRITICAL: ApprovalTerms(2),
}


@dataclass(frozen=True, slots=True)
class Server:
    slug: str
    enabled: bool = True
    local: bool = False
    address: str = ""  # A digest of where calls go, to which approvals are bound.
    max_images: float = inf
    max_image_kib: float = inf
    keep_results_minutes: int = 0
    required_credentials: frozenset[str] = frozenset()  # The credentials that a member must have given.
    load_error: str = ""  # Why its stored settings could not be read. None of its tools can then be used.


@dataclass(frozen=True, slots=True)
class Rule:
    id: int
    argument: str
    steps: tuple[PathStep, ...]
    check: RuleCheck
    role: str | None = None
    if_present: bool = False
    approvals: int | None = None  # None refuses.
    is_slow: bool = False


@dataclass(frozen=True, slots=True)
class Tool:
    id: int
    server: Server
    kind: ToolKind
    name: str
    exposed_name: str
    grade: Grade | None
    state: ToolState
    definition: Definition
    rules: Sequence[Rule] = ()
    limits: Sequence[Limit] = ()
    description: str = ""  # A reviewer's, in place of the server's.
    max_result_chars: int = 0
    run_when_approved: bool = False
    skill: "Skill | None" = None
    secret_arguments: Sequence[tuple[PathStep, ...]] = ()  # Never recorded.

    @property
    def section(self) -> str:
        """The key under which a grant names it."""
        return "skills" if self.skill else SECTION_BY_KIND[self.kind]

    @property
    def lists_output_schema(self) -> bool:
        """Whether hosts are promised a structure. They are not if a result may come as pages of text."""
        return not self.max_result_chars and bool(self.definition.body.get("outputSchema"))

    @property
    def listed_definition(self) -> Json:
        """The definition as hosts see it."""
        body = self.definition.body
        if self.kind is ToolKind.TOOL and self.max_result_chars and "outputSchema" in body:
            body = {key: value for key, value in body.items() if key != "outputSchema"}
        return body | {"description": self.description} if self.description else body


@dataclass(frozen=True, slots=True)
class SkillStep:
    id: str
    label: str
    tool: Tool | None
    arguments: Json


@dataclass(frozen=True, slots=True)
class Skill:
    steps: Sequence[SkillStep]
    output: str
    defaults: Json
    fingerprint: str


@dataclass(frozen=True, slots=True)
class Grant:
    id: int
    role: str | None
    server: str | None
    up_to: Grade | None = None
    names: Mapping[str, Patterns] = field(default_factory=dict, hash=False)  # By section; empty when it names nothing.
    deny: bool = False
    approvals: int | None = None
    expires: float = inf


@dataclass(frozen=True, slots=True)
class Approver:
    role: str
    server: str | None
    tools: Patterns


@dataclass(frozen=True, slots=True)
class Member:
    id: int
    name: str
    active: bool = True
    is_person: bool = True
    roles: Mapping[str, float] = field(default_factory=dict)  # Each with the membership's expiry.
    grants: Sequence[Grant] = ()
    stopped: bool = False
    vouched_until: float = inf  # By their sign-in provider.
    credential_names: frozenset[str] = frozenset()  # The names of their own credentials.
    language: str = ""

    @property
    def can_review(self) -> bool:
        return self.active and self.is_person and not self.stopped


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    member_id: int
    label: str = ""
    is_host: bool = True
    revoked: bool = False
    expires: float = inf
    roles: frozenset[str] = frozenset()
    servers: frozenset[str] = frozenset()
    tools: Patterns = field(default_factory=Patterns)
    wait_seconds: int | None = None
    pins: Sequence[str] | None = None  # Set in search mode.
    hash: str = ""


class ServerTools:
    """One server's tools. It outlasts every change that is not to that server."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self.by_name = {(tool.kind, tool.name): tool for tool in tools}
        self.by_exposed_name = {(tool.kind, tool.exposed_name): tool for tool in tools}
        self.usable_by_visibility: dict[Hashable, list[tuple[Tool, Any]]] = {}


@dataclass(frozen=True)
class Snapshot:
    version: int
    tools_by_server: Mapping[str, ServerTools]  # By server.
    members: Mapping[int, Member]
    tokens: Mapping[int, Token]
    grants: Mapping[str, Sequence[Grant]]  # By role; every role has an entry.
    approvers: Sequence[Approver]
    pins: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)  # Of the roles in search mode.
    terms: Mapping[Grade, ApprovalTerms] = field(default_factory=DEFAULT_APPROVAL_TERMS.copy, kw_only=True)
    stopped: bool = field(default=False, kw_only=True)
    is_restored: bool = field(default=False, kw_only=True)

    def get_approval_terms(self, tool: Tool) -> ApprovalTerms:
        return self.terms[tool.grade or Grade.LOW]

    @cached_property
    def tools(self) -> list[Tool]:
        return [tool for shelf in self.tools_by_server.values() for tool in shelf.tools]

    @cached_property
    def _by_first_word(self) -> dict[str, list[ServerTools]]:
        """An exposed name begins as its server's does."""
        shelves = defaultdict(list)
        for slug, shelf in self.tools_by_server.items():
            shelves[slug.replace("-", "_").partition("_")[0]].append(shelf)
        return shelves

    def find_tool(self, kind: ToolKind, name: str, server: str | None = None) -> Tool | None:
        """By its exposed name or, given a server, by the server's own."""
        if server is not None:
            return self.tools_by_server[server].by_name.get((kind, name)) if server in self.tools_by_server else None
        for shelf in self._by_first_word.get(name.partition("_")[0], ()):
            if tool := shelf.by_exposed_name.get((kind, name)):
                return tool
        return None

    @cached_property
    def templates(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.kind is ToolKind.TEMPLATE and tool.state not in ABSENT_STATES]

    @cached_property
    def _resources(self) -> dict[str, list[Tool]]:
        by_uri = defaultdict(list)
        for tool in self.tools:
            if tool.kind is ToolKind.RESOURCE and tool.state not in ABSENT_STATES:
                by_uri[normalize_uri(tool.name)].append(tool)
        return by_uri

    def find_resources(self, uri: str) -> list[Tool]:
        """However the URI is spelled, so that a listed resource cannot be had more cheaply through a template."""
        return self._resources.get(normalize_uri(uri), [])

    def list_grants(self, member: Member, now: float) -> Iterator[Grant]:
        for grants in (member.grants, *(self.grants[role] for role, until in member.roles.items() if now < until)):
            for grant in grants:
                if now < grant.expires:
                    yield grant
