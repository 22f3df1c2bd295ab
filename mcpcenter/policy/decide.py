"""`decide` makes every decision about what a caller may see or call. Whatever no grant allows is denied."""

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
    """Return whether the request is allowed, held for approval or denied, and why."""
    decision = _decide(snapshot, request, facts)
    if request.caller.is_unattended and decision.verdict is not Verdict.DENY:
        assert request.tool
        if decision.verdict is Verdict.HOLD or request.tool.grade is not Grade.LOW:
            return build_denial(ReasonCode.NOT_UNATTENDED)
    return decision


def _decide_by_steps(snapshot: Snapshot, caller: Caller, skill: Skill, granted: Decision, facts: Facts) -> Decision:
    """Deny a skill if any step would be denied, so that it never starts what it cannot finish.

    The skill itself is never held. Each step is approved by itself, with its exact arguments.
    """
    for step in skill.steps:
        decision = decide(snapshot, DecisionRequest(caller, step.tool), facts)
        if decision.verdict is Verdict.DENY:
            step_details = {"step": step.id, "tool": step.label, "cause": decision.reason.code}
            return build_denial(ReasonCode.STEP_REFUSED, decision.source, **decision.reason.details, **step_details)
    return Decision(Verdict.ALLOW, GRANTED, granted.source)


def _decide(snapshot: Snapshot, request: DecisionRequest, facts: Facts) -> Decision:
    """Check the caller, the grants, the tool and then the call. The first denial is the answer."""
    caller = request.caller
    tool = request.tool
    if code := _find_caller_block(snapshot, caller, facts):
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
    return _decide_call(snapshot, caller, tool, request.arguments, decision, facts)


def _decide_call(
    snapshot: Snapshot, caller: Caller, tool: Tool, arguments: Json, decision: Decision, facts: Facts
) -> Decision:
    """Check one call to a granted tool against its schema, its rules, the member's credentials and the limits."""
    if errors := tool.definition.schema.list_errors(arguments):
        return build_denial(ReasonCode.BAD_ARGUMENTS, problems="; ".join(errors))
    if code := _find_write_back_error(arguments):
        return build_denial(code)
    member = snapshot.members[caller.member_id]
    if tool.rules:
        decision = _decide_by_rules(decision, tool, arguments, member, facts)
        if decision.verdict is Verdict.DENY:
            return decision
    if not tool.server.required_credentials <= member.credential_names:
        return build_denial(ReasonCode.NO_CREDENTIAL, server=tool.server.slug)
    return _find_limit_denial(snapshot, caller, tool, facts) or decision


def _find_limit_denial(snapshot: Snapshot, caller: Caller, tool: Tool, facts: Facts) -> Decision | None:
    """Return a denial if the caller has used up one of the tool's limits."""
    if not facts.usage:
        return None
    for limit in list_applicable_limits(snapshot, caller, tool, facts):
        usage = facts.usage.get(limit.build_counter_key(caller.member_id, caller.token_id))
        if usage and usage.amount >= limit.max_amount and facts.now < usage.window_end:
            code = ReasonCode.OVER_BUDGET if limit.is_budget else ReasonCode.RATE_LIMITED
            retry_after = ceil(usage.window_end - facts.now)
            return build_denial(code, limit, most=limit.max_amount, seconds=limit.seconds, retry_after=retry_after)
    return None


def _find_write_back_error(arguments: Json) -> ReasonCode | None:
    """Refuse arguments that hold a masked or paged result.

    Writing one back would destroy what the model has not seen.
    """
    encoded = msgspec.json.encode(arguments)
    if MASKED_FILE.encode() in encoded:
        return ReasonCode.HOLDS_A_MASK
    if b"MCP Center" not in encoded:
        return None
    text = encoded.decode()
    if MASK in text:
        return ReasonCode.HOLDS_A_MASK
    return ReasonCode.HOLDS_A_PAGE if PAGE_NOTICE.search(text) else None


def list_applicable_limits(snapshot: Snapshot, caller: Caller, tool: Tool, facts: Facts) -> list[Limit]:
    """Return the tool's limits that are for everyone or for one of the caller's roles."""
    return [limit for limit in tool.limits if _applies_to_member(limit.role, snapshot.members[caller.member_id], facts)]


def _applies_to_member(role: str | None, member: Member, facts: Facts) -> bool:
    """Return whether a rule or limit for this role applies. Like a deny, it does so at every address."""
    return role is None or facts.now < member.roles.get(role, 0)


def _decide_by_rules(decision: Decision, tool: Tool, arguments: Json, member: Member, facts: Facts) -> Decision:
    """Tighten the decision by each rule that fails. A rule never lowers the approvals that are needed."""
    for rule in tool.rules:
        can_matter = rule.approvals is None or rule.approvals > decision.approvals or isinstance(decision.source, Grant)
        if not can_matter or not _applies_to_member(rule.role, member, facts):
            continue
        if violation := _find_violation(rule, tool, arguments):
            details = {"argument": rule.argument, "fault": violation.code, "detail": violation.detail}
            reason = Reason(ReasonCode.RULE_FAILED, details)
            if rule.approvals is None:
                return Decision(Verdict.DENY, reason, rule)
            decision = Decision(Verdict.HOLD, reason, rule, max(rule.approvals, decision.approvals))
    return decision


def _find_violation(rule: Rule, tool: Tool, arguments: Json) -> Violation | None:
    """Return why the rule's argument fails it, or None if every value at its path passes."""
    values = find_argument_values(arguments, rule.steps, tool.definition.body["inputSchema"])
    if isinstance(values, Violation):
        return values
    for value in values:
        if value is None:
            if not rule.if_present:
                return Violation(ABSENT)
        elif violation := rule.check(value):
            return violation
    return None


def list_usable_tools(snapshot: Snapshot, caller: Caller, facts: Facts) -> Iterator[tuple[Tool, Decision]]:
    """Yield each tool that the caller may see, with its decision.

    The answers are cached for each server, and shared by all callers who have the same grants on it.
    """
    visibility = build_visibility_key(snapshot, caller, facts)
    if isinstance(visibility, ReasonCode):
        return
    grants_by_server = defaultdict[str | None, list[Grant]](list)
    for grant in visibility.grants:
        grants_by_server[grant.server].append(grant)
    for slug, server_tools in snapshot.tools_by_server.items():
        grants = grants_by_server.get(slug, []) + grants_by_server[None]
        if not grants:
            continue
        # A skill's steps call other servers, so all of the caller's grants matter for it.
        key = visibility if slug == SKILLS_SERVER else visibility._replace(grants=tuple(grants))
        cache = server_tools.usable_by_visibility
        usable = cache.get(key)
        if usable is None:
            decisions = ((tool, decide(snapshot, DecisionRequest(caller, tool), facts)) for tool in server_tools.tools)
            usable = [(tool, decision) for tool, decision in decisions if decision.verdict is not Verdict.DENY]
            if len(cache) >= MAX_CACHED_VISIBILITY_KEYS:
                cache.clear()
            cache[key] = usable
        yield from usable


class VisibilityKey(NamedTuple):
    """This holds all that `decide` reads of a caller. Callers with equal keys may see the same tools."""

    grants: tuple[Grant, ...]
    role: str | None
    is_local: bool | None
    is_unattended: bool
    narrowing: Hashable


def build_visibility_key(snapshot: Snapshot, caller: Caller, facts: Facts) -> VisibilityKey | ReasonCode:
    """Return the caller's key, or the reason why they may see no tools at all."""
    if code := _find_caller_block(snapshot, caller, facts):
        return code
    token = snapshot.tokens.get(caller.token_id or 0)
    narrowing = None
    if token and (token.roles or token.servers or token.tools):
        narrowing = (token.roles, token.servers, token.tools)
    grants = tuple(snapshot.list_grants(snapshot.members[caller.member_id], facts.now))
    return VisibilityKey(grants, caller.role, caller.is_local, caller.is_unattended, narrowing)


def _find_caller_block(snapshot: Snapshot, caller: Caller, facts: Facts) -> ReasonCode | None:
    """Return the error or the stop that keeps this caller from every tool."""
    return find_caller_error(snapshot, caller, facts) or find_stop_reason(snapshot, snapshot.members[caller.member_id])


def find_stop_reason(snapshot: Snapshot, member: Member) -> ReasonCode | None:
    """Return the emergency stop or unconfirmed restore that blocks the member's calls.

    Unlike a caller's error, a stop leaves hosts connected, so that they work again when it is lifted.
    """
    if snapshot.is_restored:
        return ReasonCode.RESTORED
    if snapshot.stopped:
        return ReasonCode.CENTER_STOPPED
    return ReasonCode.MEMBER_STOPPED if member.stopped else None


def find_token_error(snapshot: Snapshot, token: Token | None, facts: Facts) -> ReasonCode | None:
    """Return why the token cannot be used, or None if it can."""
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
    """Return what is wrong with the caller's token, account or role, or None if nothing is."""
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
    """Decide by the grant that needs the fewest approvals. A deny wins over every allow."""
    token = None if caller.token_id is None else snapshot.tokens[caller.token_id]
    best_grant = None
    fewest_approvals = 0
    is_narrowed = False
    for grant in snapshot.list_grants(snapshot.members[caller.member_id], facts.now):
        if not _grant_covers(grant, tool, grade, uri):
            continue
        if grant.deny:
            return build_denial(ReasonCode.DENIED, grant, role=grant.role)
        if caller.role is not None and grant.role != caller.role:
            continue
        if token and not _is_within_token_scope(token, grant, tool):
            is_narrowed = True
            continue
        approvals = snapshot.terms[grade].approvals if grant.approvals is None else grant.approvals
        if best_grant is None or approvals < fewest_approvals:
            best_grant = grant
            fewest_approvals = approvals
    if best_grant is None:
        return build_denial(ReasonCode.TOKEN_NARROWED if is_narrowed else ReasonCode.NOT_GRANTED)
    if fewest_approvals:
        return Decision(Verdict.HOLD, Reason(ReasonCode.NEEDS_APPROVAL, {"grade": grade}), best_grant, fewest_approvals)
    return Decision(Verdict.ALLOW, GRANTED, best_grant)


def _grant_covers(grant: Grant, tool: Tool, grade: Grade, uri: str | None) -> bool:
    """Return whether the grant is about this tool. Any allowing grant on a server also covers its instructions."""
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
    """Return whether the roles, servers and tools to which the token is narrowed let it use this grant."""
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
    """Return why a granted tool cannot be used now, or None if it can."""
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
