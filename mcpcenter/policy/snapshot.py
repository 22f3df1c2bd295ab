"""A snapshot is the policy at one version, as plain values. Times are seconds since the epoch."""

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
    """These terms say how many approvals a grade's calls need, and how long a request stays valid."""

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
    """This holds the settings of a server that decisions and result guards read."""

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
    """A rule checks one argument, and refuses or holds a call whose value fails."""

    id: int
    argument: str
    steps: tuple[PathStep, ...]
    check: RuleCheck
    role: str | None = None
    if_present: bool = False
    approvals: int | None = None  # What a call that fails needs. None means that it is refused.
    is_slow: bool = False


@dataclass(frozen=True, slots=True)
class Tool:
    """This is a tool, resource, prompt or skill, together with all the policy that is attached to it."""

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
    description: str = ""  # A reviewer's text, which replaces the server's.
    max_result_chars: int = 0
    run_when_approved: bool = False
    skill: "Skill | None" = None
    secret_arguments: Sequence[tuple[PathStep, ...]] = ()  # The paths of the arguments that are never recorded.

    @property
    def section(self) -> str:
        """Return the key under which a grant names this tool."""
        return "skills" if self.skill else SECTION_BY_KIND[self.kind]

    @property
    def lists_output_schema(self) -> bool:
        """Return whether hosts are promised a structured result. They are not if it may be paged as text."""
        return not self.max_result_chars and bool(self.definition.body.get("outputSchema"))

    @property
    def listed_definition(self) -> Json:
        """Return the definition as hosts see it."""
        body = self.definition.body
        if self.kind is ToolKind.TOOL and self.max_result_chars and "outputSchema" in body:
            body = {key: value for key, value in body.items() if key != "outputSchema"}
        return body | {"description": self.description} if self.description else body


@dataclass(frozen=True, slots=True)
class SkillStep:
    """A step calls one tool. Its `tool` is None if that tool no longer exists."""

    id: str
    label: str
    tool: Tool | None
    arguments: Json


@dataclass(frozen=True, slots=True)
class Skill:
    """A skill is a fixed sequence of tool calls that hosts see as one tool."""

    steps: Sequence[SkillStep]
    output: str
    defaults: Json
    fingerprint: str


@dataclass(frozen=True, slots=True)
class Grant:
    """A grant allows or denies tools to a role or, if `role` is None, to one member."""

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
    """This lets a role approve calls: to some tools, to one server, or to all servers if `server` is None."""

    role: str
    server: str | None
    tools: Patterns


@dataclass(frozen=True, slots=True)
class Member:
    """A member is a person or a service account, with their roles and their own grants."""

    id: int
    name: str
    active: bool = True
    is_person: bool = True
    roles: Mapping[str, float] = field(default_factory=dict)  # Each with the membership's expiry.
    grants: Sequence[Grant] = ()
    stopped: bool = False
    vouched_until: float = inf  # Their tokens pause then, unless they sign in at their provider again.
    credential_names: frozenset[str] = frozenset()  # The names of their own credentials.
    language: str = ""

    @property
    def can_review(self) -> bool:
        return self.active and self.is_person and not self.stopped


@dataclass(frozen=True, slots=True)
class Token:
    """A token authenticates a member. Its roles, servers and tools, if any are set, narrow what it may use."""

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
    """This indexes one server's tools. Later snapshots reuse it, and its cache, until that server changes."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self.tools = tools
        self.by_name = {(tool.kind, tool.name): tool for tool in tools}
        self.by_exposed_name = {(tool.kind, tool.exposed_name): tool for tool in tools}
        self.usable_by_visibility: dict[Hashable, list[tuple[Tool, Any]]] = {}


@dataclass(frozen=True)
class Snapshot:
    """A snapshot holds all that `decide` reads of the policy. It never changes once it is built."""

    version: int
    tools_by_server: Mapping[str, ServerTools]  # By server.
    members: Mapping[int, Member]
    tokens: Mapping[int, Token]
    grants: Mapping[str, Sequence[Grant]]  # By role; every role has an entry.
    approvers: Sequence[Approver]
    pins: Mapping[str, Sequence[str]] = field(default_factory=dict, kw_only=True)  # By role, if in search mode.
    terms: Mapping[Grade, ApprovalTerms] = field(default_factory=DEFAULT_APPROVAL_TERMS.copy, kw_only=True)
    stopped: bool = field(default=False, kw_only=True)
    is_restored: bool = field(default=False, kw_only=True)

    def get_approval_terms(self, tool: Tool) -> ApprovalTerms:
        return self.terms[tool.grade or Grade.LOW]

    @cached_property
    def tools(self) -> list[Tool]:
        return [tool for server_tools in self.tools_by_server.values() for tool in server_tools.tools]

    @cached_property
    def _servers_by_first_word(self) -> dict[str, list[ServerTools]]:
        """Index the servers by the first word of their names, with which their tools' exposed names begin."""
        servers = defaultdict(list)
        for slug, server_tools in self.tools_by_server.items():
            servers[slug.replace("-", "_").partition("_")[0]].append(server_tools)
        return servers

    def find_tool(self, kind: ToolKind, name: str, server: str | None = None) -> Tool | None:
        """Find a tool by its exposed name or, if a server is given, by that server's own name for it."""
        if server is not None:
            return self.tools_by_server[server].by_name.get((kind, name)) if server in self.tools_by_server else None
        for server_tools in self._servers_by_first_word.get(name.partition("_")[0], ()):
            if tool := server_tools.by_exposed_name.get((kind, name)):
                return tool
        return None

    @cached_property
    def templates(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.kind is ToolKind.TEMPLATE and tool.state not in ABSENT_STATES]

    @cached_property
    def _resources_by_uri(self) -> dict[str, list[Tool]]:
        by_uri = defaultdict(list)
        for tool in self.tools:
            if tool.kind is ToolKind.RESOURCE and tool.state not in ABSENT_STATES:
                by_uri[normalize_uri(tool.name)].append(tool)
        return by_uri

    def find_resources(self, uri: str) -> list[Tool]:
        """Return the listed resources at any spelling of the URI.

        Otherwise another spelling would reach a listed resource through a template that has a lower grade.
        """
        return self._resources_by_uri.get(normalize_uri(uri), [])

    def list_grants(self, member: Member, now: float) -> Iterator[Grant]:
        """Yield the member's own grants and those of their roles, except what has expired."""
        role_grants = [self.grants[role] for role, expires in member.roles.items() if now < expires]
        for grants in (member.grants, *role_grants):
            for grant in grants:
                if now < grant.expires:
                    yield grant
