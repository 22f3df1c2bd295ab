"""Finds the tool, resource or prompt that a call names, and asks the policy about it."""

from functools import lru_cache
from typing import NamedTuple

from mcp.shared.uri_template import UriTemplate

from mcpcenter.calls.call import Call
from mcpcenter.policy.decide import decide
from mcpcenter.policy.decision import Decision, DecisionRequest, Facts, ReasonCode, build_denial
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import ToolKind, Verdict
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot


class Target(NamedTuple):
    """Holds what a call names, or None if there is no such thing, and the decision on the call."""

    tool: Tool | None
    decision: Decision


def decide_call(snapshot: CenterSnapshot, call: Call, call_facts: Facts) -> Target:
    """Return what the call names, and whether it is allowed, held or denied."""
    if call.kind in (ToolKind.RESOURCE, ToolKind.TEMPLATE):
        target = _decide_resource(snapshot, call, call_facts)
    else:
        target = _decide_on(snapshot.find_tool(call.kind, call.name, call.server), snapshot, call, call_facts)
    if call.auxiliary_method and target.decision.verdict is Verdict.HOLD:
        return Target(target.tool, build_denial(ReasonCode.ONLY_WITH_APPROVAL, target.decision.source))
    return target


def has_slow_rule(snapshot: CenterSnapshot, call: Call) -> bool:
    """Return whether deciding on a call may take long enough to hold up other calls."""
    tool = snapshot.find_tool(call.kind, call.name, call.server)
    return bool(tool and tool.rules and any(rule.is_slow for rule in tool.rules))


def _decide_on(tool: Tool | None, snapshot: CenterSnapshot, call: Call, call_facts: Facts) -> Target:
    return Target(tool, decide(snapshot, DecisionRequest(call.caller, tool, call.arguments), call_facts))


def _decide_resource(snapshot: CenterSnapshot, call: Call, call_facts: Facts) -> Target:
    """Choose the first server that may serve a URI. If several of a server's entries match, the strictest decides."""
    targets = []
    for server, entries in _find_resource_entries(snapshot, call).items():
        if call.server in (None, server):
            decided = [_decide_on(entry, snapshot, call, call_facts) for entry in entries]
            targets.append(max(decided, key=_strictness))
    if not targets:
        return _decide_on(None, snapshot, call, call_facts)
    return min(targets, key=_is_denied)


def _is_denied(target: Target) -> bool:
    return target.decision.verdict is Verdict.DENY


def _strictness(target: Target) -> tuple[bool, int]:
    return _is_denied(target), target.decision.approvals


def _find_resource_entries(snapshot: CenterSnapshot, call: Call) -> dict[str, list[Tool]]:
    """Return, by server, the resource with this URI, or else the matching templates and any equivalent resource."""
    if call.kind is ToolKind.TEMPLATE:
        return {tool.server.slug: [tool] for tool in snapshot.templates if tool.name == call.name}
    equivalent = snapshot.find_resources(call.name)
    exact = {resource.server.slug: [resource] for resource in equivalent if resource.name == call.name}
    by_template: dict[str, list[Tool]] = {}
    for template in snapshot.templates:
        server = template.server
        if server.slug not in exact and _matches_template(template.name, call.name):
            if server.slug not in by_template:
                by_template[server.slug] = [resource for resource in equivalent if resource.server is server]
            by_template[server.slug].append(template)
    return exact | by_template


@lru_cache(maxsize=4096)
def _parse_template(template: str) -> UriTemplate | None:
    try:
        return UriTemplate.parse(template)
    except ValueError:
        return None


def _matches_template(template: str, uri: str) -> bool:
    parsed = _parse_template(template)
    return parsed is not None and parsed.match(uri) is not None
