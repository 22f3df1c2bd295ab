"""Finding what a call names, and the decision on it."""

from functools import lru_cache

from mcp.shared.uri_template import UriTemplate

from mcpcenter.calls.call import Call
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Code, Decision, Facts, Request, denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.words import Kind, Verdict
from mcpcenter.queries.snapshot import Snapshot

Target = tuple[Tool | None, Decision]


def target_of(snapshot: Snapshot, call: Call, facts: Facts) -> Target:
    def decided(tool: Tool | None) -> Target:
        return tool, decide(snapshot, Request(call.caller, tool, call.arguments), facts)

    if call.kind in (Kind.RESOURCE, Kind.TEMPLATE):
        # The first server that may serve it. Where several of a server's entries match, the strictest decides.
        by_server = _entries(snapshot, call)
        targets = [
            max(map(decided, tools), key=_strictness)
            for slug, tools in by_server.items()
            if call.server in (None, slug)
        ]
        tool, decision = min(targets, key=lambda target: _strictness(target)[0]) if targets else decided(None)
    else:
        tool, decision = decided(snapshot.find(call.kind, call.name, call.server))
    if call.aside and decision.verdict is Verdict.HOLD:
        return tool, denial(Code.ONLY_WITH_APPROVAL, decision.source)
    return tool, decision


def _strictness(target: Target) -> tuple[bool, int]:
    return target[1].verdict is Verdict.DENY, target[1].approvals


def _entries(snapshot: Snapshot, call: Call) -> dict[str, list[Tool]]:
    """By server: the resource itself or else the templates that match, with any resource that it could be."""
    if call.kind is Kind.TEMPLATE:
        return {tool.server.slug: [tool] for tool in snapshot.templates if tool.name == call.name}
    alike = snapshot.resources_at(call.name)
    listed = {tool.server.slug: [tool] for tool in alike if tool.name == call.name}
    matching: dict[str, list[Tool]] = {}
    for tool in snapshot.templates:
        if tool.server.slug not in listed and _matches(tool.name, call.name):
            matching.setdefault(tool.server.slug, [each for each in alike if each.server is tool.server]).append(tool)
    return listed | matching


@lru_cache(maxsize=4096)
def _parsed(template: str) -> UriTemplate | None:
    try:
        return UriTemplate.parse(template)
    except ValueError:
        return None


def _matches(template: str, uri: str) -> bool:
    parsed = _parsed(template)
    return parsed is not None and parsed.match(uri) is not None
