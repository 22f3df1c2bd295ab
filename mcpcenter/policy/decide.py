"""The one function that makes every decision."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from math import ceil
from typing import NamedTuple

import msgspec

from mcpcenter.policy.decision import Caller, Decision, DecisionRequest, Facts, Reason, ReasonCode, build_denial
from mcpcenter.policy.limits import Limit
from mcpcenter.policy.masks.masker import MASK, MASKED_FILE
from mcpcenter.policy.patterns import normalize_uri
from mcpcenter.policy.results.paging import PAGE_NOTICE
from mcpcenter.policy.rules.argument_paths import find_argument_values
from mcpcenter.policy.rules.violations import ABSENT, Violation
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.snapshot import Grant, Member, Rule, Skill, Snapshot, Token, Tool
from mcpcenter.policy.types import GRADE_RANKS, Grade, Json, ToolKind, ToolState, Verdict

GRANTED = Reason(ReasonCode.GRANTED)
MAX_CACHED_VISIBILITY_KEYS = 256


def decide(snapshot: Snapshot, request: DecisionRequest, facts: Facts) -> Decision:
    decision = _decide(snapshot, request, facts)
    if request.caller.is_unattended and decision.verdict is not Verdict.DENY:
        assert request.tool
        if decision.verdict is Verdict.HOLD or request.tool.grade is not Grade.LOW:
            return build_denial(ReasonCode.NOT_UNATTENDED)
    return decision


def _decide_by_steps(snapshot: Snapshot, caller: Caller, skill: Skill, granted: Decision, facts: Facts) -> Decision:
    """It does not start what it could not finish. Approvals are for its steps, each with its exact arguments."""
    for step in skill.steps:
        if (decision := decide(snapshot, DecisionRequest(caller, step.tool), facts)).verdict is Verdict.DENY:
            about = {"step": step.id, "tool": step.label, "cause": decision.reason.code}
            return build_denial(ReasonCode.STEP_REFUSED, decision.source, **decision.reason.details, **about)
    return Decision(Verdict.ALLOW, GRANTED, granted.source)


def _decide(snapshot: Snapshot, request: DecisionRequest, facts: Facts) -> Decision:
    caller, tool = request.caller, request.tool
    if code := find_caller_error(snapshot, caller, facts) or find_stop_reason(
        snapshot, snapshot.members[caller.member_id]
    ):
        return build_denial(code, role=caller.role)
    if tool is None:
        return build_denial(ReasonCode.NO_SUCH_TOOL)
    if tool.grade is None or tool.state in (ToolState.UNREVIEWED, ToolState.EXPECTED):
        return build_denial(ReasonCode.UNREVIEWED)
    uri = request.arguments.get("uri") if request.arguments and tool.kind is ToolKind.TEMPLATE else None
    if uri and not {".", ".."}.isdisjoint(normalize_uri(uri).split("/")):
        return build_denial(ReasonCode.BAD_ARGUMENTS, problems='a URI may not hold "." or ".." as a segment')
    decision = _decide_by_grants(snapshot, caller, tool, tool.grade, uri, facts)
    if tool.skill and decision.verdict is not Verdict.DENY:
        decision = _decide_by_steps(snapshot, caller, tool.skill, decision, facts)
    if decision.verdict is Verdict.DENY:
        return decision
    if code := _find_tool_error(tool, caller):
        return build_denial(code, server=tool.server.slug)
    if request.arguments is None:
        return decision
    if problems := tool.definition.schema.list_errors(request.arguments):
        return build_denial(ReasonCode.BAD_ARGUMENTS, problems="; ".join(problems))
    if code := _find_write_back_error(request.arguments):
        return build_denial(code)
    if tool.rules:
        decision = _decide_by_rules(decision, tool, request.arguments, snapshot.members[caller.member_id], facts)
    if (
        decision.verdict is not Verdict.DENY
        and not tool.server.required_credentials <= snapshot.members[caller.member_id].credential_names
    ):
        return build_denial(ReasonCode.NO_CREDENTIAL, server=tool.server.slug)
    if facts.usage and decision.verdict is not Verdict.DENY:
        for limit in list_applicable_limits(snapshot, caller, tool, facts):
            used = facts.usage.get(limit.build_counter_key(caller.member_id, caller.token_id))
            if used and used.amount >= limit.max_amount and facts.now < used.window_end:
                code = ReasonCode.OVER_BUDGET if limit.is_budget else ReasonCode.RATE_LIMITED
                return build_denial(
                    code,
                    limit,
                    most=limit.max_amount,
                    seconds=limit.seconds,
                    retry_after=ceil(used.window_end - facts.now),
                )
    return decision


def _find_write_back_error(arguments: Json) -> ReasonCode | None:
    """Writing back a result that the center masked or cut would destroy what the model has not seen."""
    encoded = msgspec.json.encode(arguments)
    if MASKED_FILE.encode() in encoded:
        return ReasonCode.HOLDS_A_MASK
    if b"MCP Center" not in encoded:
        return None
    text = encoded.decode()
    return ReasonCode.HOLDS_A_MASK if MASK in text else ReasonCode.HOLDS_A_PAGE if PAGE_NOTICE.search(text) else None


def list_applicable_limits(snapshot: Snapshot, caller: Caller, tool: Tool, facts: Facts) -> list[Limit]:
    return [limit for limit in tool.limits if _applies_to_member(limit.role, snapshot.members[caller.member_id], facts)]


def _applies_to_member(role: str | None, member: Member, facts: Facts) -> bool:
    """Like a deny, a role's rules and limits hold for its members at every address."""
    return role is None or facts.now < member.roles.get(role, 0)


def _decide_by_rules(decision: Decision, tool: Tool, arguments: Json, member: Member, facts: Facts) -> Decision:
    for rule in tool.rules:
        can_matter = rule.approvals is None or rule.approvals > decision.approvals or isinstance(decision.source, Grant)
        if (
            can_matter
            and _applies_to_member(rule.role, member, facts)
            and (miss := _find_violation(rule, tool, arguments))
        ):
            reason = Reason(
                ReasonCode.RULE_FAILED, {"argument": rule.argument, "fault": miss.code, "detail": miss.detail}
            )
            if rule.approvals is None:
                return Decision(Verdict.DENY, reason, rule)
            decision = Decision(Verdict.HOLD, reason, rule, max(rule.approvals, decision.approvals))
    return decision


def _find_violation(rule: Rule, tool: Tool, arguments: Json) -> Violation | None:
    values = find_argument_values(arguments, rule.steps, tool.definition.body["inputSchema"])
    if isinstance(values, Violation):
        return values
    for value in values:
        if miss := (None if rule.if_present else Violation(ABSENT)) if value is None else rule.check(value):
            return miss
    return None


def list_usable_tools(snapshot: Snapshot, caller: Caller, facts: Facts) -> Iterator[tuple[Tool, Decision]]:
    """Each shelf remembers `decide`'s answers, for all who have the same grants on it."""
    if isinstance(standing := build_visibility_key(snapshot, caller, facts), ReasonCode):
        return
    by_server = defaultdict[str | None, list[Grant]](list)
    for grant in standing.grants:
        by_server[grant.server].append(grant)
    for slug, shelf in snapshot.tools_by_server.items():
        if grants := by_server.get(slug, []) + by_server[None]:
            key = standing if slug == SKILLS_SERVER else standing._replace(grants=tuple(grants))
            if (usable := shelf.usable_by_visibility.get(key)) is None:
                decided = ((tool, decide(snapshot, DecisionRequest(caller, tool), facts)) for tool in shelf.tools)
                usable = [(tool, decision) for tool, decision in decided if decision.verdict is not Verdict.DENY]
                if len(shelf.usable_by_visibility) >= MAX_CACHED_VISIBILITY_KEYS:
                    shelf.usable_by_visibility.clear()
                shelf.usable_by_visibility[key] = usable
            yield from usable


class VisibilityKey(NamedTuple):
    """All that `decide` reads of a caller: two with the same standing may see the same tools."""

    grants: tuple[Grant, ...]
    role: str | None
    is_local: bool | None
    is_unattended: bool
    narrowing: Hashable


def build_visibility_key(snapshot: Snapshot, caller: Caller, facts: Facts) -> VisibilityKey | ReasonCode:
    if code := find_caller_error(snapshot, caller, facts) or find_stop_reason(
        snapshot, snapshot.members[caller.member_id]
    ):
        return code
    token = snapshot.tokens.get(caller.token_id or 0)
    narrowing = token and any(limits := (token.roles, token.servers, token.tools)) and limits
    grants = tuple(snapshot.list_grants(snapshot.members[caller.member_id], facts.now))
    return VisibilityKey(grants, caller.role, caller.is_local, caller.is_unattended, narrowing or None)


def find_stop_reason(snapshot: Snapshot, member: Member) -> ReasonCode | None:
    """Unlike a caller's fault, a stop leaves hosts connected, so that they work again when it is lifted."""
    if snapshot.is_restored:
        return ReasonCode.RESTORED
    return ReasonCode.CENTER_STOPPED if snapshot.stopped else ReasonCode.MEMBER_STOPPED if member.stopped else None


def find_token_error(snapshot: Snapshot, token: Token | None, facts: Facts) -> ReasonCode | None:
    if token is None:
        return ReasonCode.TOKEN_UNKNOWN
    if not snapshot.members[token.member_id].active:
        return ReasonCode.MEMBER_INACTIVE
    if token.revoked:
        return ReasonCode.TOKEN_REVOKED
    if snapshot.is_restored:
        return ReasonCode.RESTORED
    if facts.now >= token.expires:
        return ReasonCode.TOKEN_EXPIRED
    return ReasonCode.TOKEN_PAUSED if facts.now >= snapshot.members[token.member_id].vouched_until else None


def find_caller_error(snapshot: Snapshot, caller: Caller, facts: Facts) -> ReasonCode | None:
    """Why this caller may use no tool at all."""
    if caller.token_id is not None:
        if code := find_token_error(snapshot, snapshot.tokens.get(caller.token_id), facts):
            return code
        if not snapshot.tokens[caller.token_id].is_host:
            return ReasonCode.TOKEN_NOT_FOR_HOSTS
    member = snapshot.members.get(caller.member_id)
    if member is None or not member.active:
        return ReasonCode.MEMBER_INACTIVE
    if caller.role is not None and facts.now >= member.roles.get(caller.role, 0):
        return ReasonCode.NOT_IN_ROLE
    return None


def _decide_by_grants(
    snapshot: Snapshot, caller: Caller, tool: Tool, grade: Grade, uri: str | None, facts: Facts
) -> Decision:
    token = None if caller.token_id is None else snapshot.tokens[caller.token_id]
    best, fewest, narrowed = None, 0, False
    for grant in snapshot.list_grants(snapshot.members[caller.member_id], facts.now):
        if not _grant_covers(grant, tool, grade, uri):
            continue
        if grant.deny:
            return build_denial(ReasonCode.DENIED, grant, role=grant.role)
        if caller.role is not None and grant.role != caller.role:
            continue
        if token and not _is_within_token_scope(token, grant, tool):
            narrowed = True
            continue
        approvals = snapshot.terms[grade].approvals if grant.approvals is None else grant.approvals
        if best is None or approvals < fewest:
            best, fewest = grant, approvals
    if best is None:
        return build_denial(ReasonCode.TOKEN_NARROWED if narrowed else ReasonCode.NOT_GRANTED)
    if fewest:
        return Decision(Verdict.HOLD, Reason(ReasonCode.NEEDS_APPROVAL, {"grade": grade}), best, fewest)
    return Decision(Verdict.ALLOW, GRANTED, best)


def _grant_covers(grant: Grant, tool: Tool, grade: Grade, uri: str | None) -> bool:
    if grant.server is not None and grant.server != tool.server.slug:
        return False
    if grant.up_to is not None and GRADE_RANKS[grade] > GRADE_RANKS[grant.up_to]:
        return False
    names = grant.names.get(tool.section)
    if names is None:
        return not grant.names or (tool.kind is ToolKind.INSTRUCTIONS and not grant.deny)
    if names.covers(tool.server.slug, tool.name, tool.exposed_name):
        return True
    return uri is not None and (uri in names or (grant.deny and names.matches_normalized_uri(uri)))


def _is_within_token_scope(token: Token, grant: Grant, tool: Tool) -> bool:
    return (
        (not token.roles or grant.role in token.roles)
        and (not token.servers or tool.server.slug in token.servers or tool.skill is not None)
        and (
            not token.tools
            or token.tools.covers(tool.server.slug, tool.name, tool.exposed_name)
            or tool.kind is ToolKind.INSTRUCTIONS
        )
    )


def _find_tool_error(tool: Tool, caller: Caller) -> ReasonCode | None:
    if not tool.server.enabled:
        return ReasonCode.SERVER_STOPPED
    if tool.server.load_error:
        return ReasonCode.SERVER_UNLOADABLE
    if caller.is_local not in (None, tool.server.local) or (tool.server.local and tool.kind is not ToolKind.TOOL):
        return ReasonCode.SERVER_LOCAL if tool.server.local else ReasonCode.NO_SUCH_TOOL
    if tool.definition.why_unusable:
        return ReasonCode.BAD_SCHEMA
    if tool.state is ToolState.SUSPENDED:
        return ReasonCode.SUSPENDED
    if tool.state is ToolState.GONE:
        return ReasonCode.GONE
    return ReasonCode.BAD_SCHEMA if tool.kind is ToolKind.TOOL and tool.definition.error else None
