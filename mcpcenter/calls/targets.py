"""Finding what a call names, and the decision on it."""

from functools import lru_cache

from mcp.shared.uri_template import UriTemplate

from mcpcenter.calls.call import Call
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Request, denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Kind, Verdict
from mcpcenter.queries.snapshot import Snapshot, facts

Target = tuple[Tool | None, Decision]


def target_of(snapshot: Snapshot, call: Call) -> Target:
    if call.kind is Kind.RESOURCE:
        tool, decision = _resource(snapshot, call)
    elif call.kind is Kind.TEMPLATE:
        named = [
            tool for tool in snapshot.templates if tool.name == call.name and call.server in (None, tool.server.slug)
        ]
        tool, decision = _first_allowed([_decided(snapshot, call, tool) for tool in named], snapshot, call)
    else:
        tool, decision = _decided(snapshot, call, snapshot.find(call.kind, call.name, call.server))
    if call.aside and decision.verdict is Verdict.HOLD:
        return tool, denial(Code.ONLY_WITH_APPROVAL, decision.source)
    return tool, decision


def _decided(snapshot: Snapshot, call: Call, tool: Tool | None) -> Target:
    return tool, decide(snapshot, Request(call.caller, tool, call.arguments), facts())


def _strictness(target: Target) -> tuple[bool, int]:
    return target[1].verdict is Verdict.DENY, target[1].approvals


def _resource(snapshot: Snapshot, call: Call) -> Target:
    """The first server that may serve the URI. Where several of its entries match, the strictest decides."""
    by_server: dict[str, list[Tool]] = {}
    alike = snapshot.resources_at(call.name)
    listed = {tool.server.slug for tool in alike if tool.name == call.name}
    for tool in alike:
        if tool.name == call.name:
            by_server[tool.server.slug] = [tool]
    for tool in snapshot.templates:
        if tool.server.slug not in listed and _matches(tool.name, call.name):
            by_server.setdefault(tool.server.slug, []).append(tool)
    for tool in alike:
        if tool.server.slug in by_server.keys() - listed:
            by_server[tool.server.slug].append(tool)
    targets = [
        max((_decided(snapshot, call, tool) for tool in tools), key=_strictness)
        for slug, tools in by_server.items()
        if call.server in (None, slug)
    ]
    return _first_allowed(targets, snapshot, call)


def _first_allowed(targets: list[Target], snapshot: Snapshot, call: Call) -> Target:
    return min(targets, key=lambda target: _strictness(target)[0]) if targets else _decided(snapshot, call, None)


@lru_cache(maxsize=4096)
def _parsed(template: str) -> UriTemplate | None:
    try:
        return UriTemplate.parse(template)
    except ValueError:
        return None


def _matches(template: str, uri: str) -> bool:
    parsed = _parsed(template)
    return parsed is not None and parsed.match(uri) is not None
