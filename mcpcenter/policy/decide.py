"""The one function that makes every decision."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from math import ceil
from typing import NamedTuple

import msgspec

from mcpcenter.policy.decision import Caller, Code, Decision, Facts, Reason, Request, denial
from mcpcenter.policy.limits import Limit
from mcpcenter.policy.masking import MASK, MASKED_FILE
from mcpcenter.policy.paging import PAGE_NOTICE
from mcpcenter.policy.patterns import plain_uri
from mcpcenter.policy.rules.arguments import values_at
from mcpcenter.policy.rules.faults import Fault, Miss
from mcpcenter.policy.skills import SKILLS
from mcpcenter.policy.snapshot import Grant, Member, Rule, Skill, Snapshot, Token, Tool
from mcpcenter.policy.words import RANK, Grade, Json, Kind, ToolState, Verdict

GRANTED = Reason(Code.GRANTED)
MOST_STANDINGS = 256


def decide(snapshot: Snapshot, request: Request, facts: Facts) -> Decision:
    decision = _decide(snapshot, request, facts)
    if request.caller.is_unattended and decision.verdict is not Verdict.DENY:
        assert request.tool
        if decision.verdict is Verdict.HOLD or request.tool.grade is not Grade.LOW:
            return denial(Code.NOT_UNATTENDED)
    return decision


def _by_steps(snapshot: Snapshot, caller: Caller, skill: Skill, granted: Decision, facts: Facts) -> Decision:
    """It does not start what it could not finish. Approvals are for its steps, each with its exact arguments."""
    for step in skill.steps:
        if (decision := decide(snapshot, Request(caller, step.tool), facts)).verdict is Verdict.DENY:
            about = {"step": step.id, "tool": step.label, "cause": decision.reason.code}
            return denial(Code.STEP_REFUSED, decision.source, **decision.reason.details, **about)
    return Decision(Verdict.ALLOW, GRANTED, granted.source)


def _decide(snapshot: Snapshot, request: Request, facts: Facts) -> Decision:
    caller, tool = request.caller, request.tool
    if code := caller_fault(snapshot, caller, facts) or stop_on(snapshot, snapshot.members[caller.member_id]):
        return denial(code, role=caller.role)
    if tool is None:
        return denial(Code.NO_SUCH_TOOL)
    if tool.grade is None or tool.state in (ToolState.UNREVIEWED, ToolState.EXPECTED):
        return denial(Code.UNREVIEWED)
    uri = request.arguments.get("uri") if request.arguments and tool.kind is Kind.TEMPLATE else None
    if uri and not {".", ".."}.isdisjoint(plain_uri(uri).split("/")):
        return denial(Code.BAD_ARGUMENTS, problems='a URI may not hold "." or ".." as a segment')
    decision = _by_grants(snapshot, caller, tool, tool.grade, uri, facts)
    if tool.skill and decision.verdict is not Verdict.DENY:
        decision = _by_steps(snapshot, caller, tool.skill, decision, facts)
    if decision.verdict is Verdict.DENY:
        return decision
    if code := _tool_fault(tool, caller):
        return denial(code, server=tool.server.slug)
    if request.arguments is None:
        return decision
    if problems := tool.definition.schema.problems(request.arguments):
        return denial(Code.BAD_ARGUMENTS, problems="; ".join(problems))
    if code := _written_back(request.arguments):
        return denial(code)
    if tool.rules:
        decision = _by_rules(decision, tool, request.arguments, snapshot.members[caller.member_id], facts)
    if decision.verdict is not Verdict.DENY and not tool.server.needs <= snapshot.members[caller.member_id].has:
        return denial(Code.NO_CREDENTIAL, server=tool.server.slug)
    if facts.usage and decision.verdict is not Verdict.DENY:
        for limit in limits_on(snapshot, caller, tool, facts):
            used = facts.usage.get(limit.counter(caller.member_id, caller.token_id))
            if used and used.amount >= limit.most and facts.now < used.until:
                code = Code.OVER_BUDGET if limit.is_budget else Code.RATE_LIMITED
                return denial(
                    code, limit, most=limit.most, seconds=limit.seconds, retry_after=ceil(used.until - facts.now)
                )
    return decision


def _written_back(arguments: Json) -> Code | None:
    """Writing back a result that the center masked or cut would destroy what the model has not seen."""
    encoded = msgspec.json.encode(arguments)
    if MASKED_FILE.encode() in encoded:
        return Code.HOLDS_A_MASK
    if b"MCP Center" not in encoded:
        return None
    text = encoded.decode()
    return Code.HOLDS_A_MASK if MASK in text else Code.HOLDS_A_PAGE if PAGE_NOTICE.search(text) else None


def limits_on(snapshot: Snapshot, caller: Caller, tool: Tool, facts: Facts) -> list[Limit]:
    return [limit for limit in tool.limits if _binds(limit.role, snapshot.members[caller.member_id], facts)]


def _binds(role: str | None, member: Member, facts: Facts) -> bool:
    """Like a deny, a role's rules and limits hold for its members at every address."""
    return role is None or facts.now < member.roles.get(role, 0)


def _by_rules(decision: Decision, tool: Tool, arguments: Json, member: Member, facts: Facts) -> Decision:
    for rule in tool.rules:
        can_matter = rule.approvals is None or rule.approvals > decision.approvals or isinstance(decision.source, Grant)
        if can_matter and _binds(rule.role, member, facts) and (miss := _miss(rule, tool, arguments)):
            reason = Reason(Code.RULE_FAILED, {"argument": rule.argument, "fault": miss.fault, "detail": miss.detail})
            if rule.approvals is None:
                return Decision(Verdict.DENY, reason, rule)
            decision = Decision(Verdict.HOLD, reason, rule, max(rule.approvals, decision.approvals))
    return decision


def _miss(rule: Rule, tool: Tool, arguments: Json) -> Miss | None:
    values = values_at(arguments, rule.steps, tool.definition.body["inputSchema"])
    if isinstance(values, Miss):
        return values
    for value in values:
        if miss := (None if rule.if_present else Miss(Fault.ABSENT)) if value is None else rule.check(value):
            return miss
    return None


def usable_tools(snapshot: Snapshot, caller: Caller, facts: Facts) -> Iterator[tuple[Tool, Decision]]:
    """Each shelf remembers `decide`'s answers, for all who have the same grants on it."""
    if isinstance(standing := standing_of(snapshot, caller, facts), Code):
        return
    by_server = defaultdict[str | None, list[Grant]](list)
    for grant in standing.grants:
        by_server[grant.server].append(grant)
    for slug, shelf in snapshot.shelves.items():
        if grants := by_server.get(slug, []) + by_server[None]:
            key = standing if slug == SKILLS else standing._replace(grants=tuple(grants))
            if (usable := shelf.usable.get(key)) is None:
                decided = ((tool, decide(snapshot, Request(caller, tool), facts)) for tool in shelf.tools)
                usable = [(tool, decision) for tool, decision in decided if decision.verdict is not Verdict.DENY]
                if len(shelf.usable) >= MOST_STANDINGS:
                    shelf.usable.clear()
                shelf.usable[key] = usable
            yield from usable


class Standing(NamedTuple):
    """All that `decide` reads of a caller: two with the same standing may see the same tools."""

    grants: tuple[Grant, ...]
    role: str | None
    is_local: bool | None
    is_unattended: bool
    narrowing: Hashable


def standing_of(snapshot: Snapshot, caller: Caller, facts: Facts) -> Standing | Code:
    if code := caller_fault(snapshot, caller, facts) or stop_on(snapshot, snapshot.members[caller.member_id]):
        return code
    token = snapshot.tokens.get(caller.token_id or 0)
    narrowing = token and any(limits := (token.roles, token.servers, token.tools)) and limits
    grants = tuple(snapshot.grants_of(snapshot.members[caller.member_id], facts.now))
    return Standing(grants, caller.role, caller.is_local, caller.is_unattended, narrowing or None)


def stop_on(snapshot: Snapshot, member: Member) -> Code | None:
    """Unlike a caller's fault, a stop leaves hosts connected, so that they work again when it is lifted."""
    if snapshot.is_restored:
        return Code.RESTORED
    return Code.CENTER_STOPPED if snapshot.stopped else Code.MEMBER_STOPPED if member.stopped else None


def token_fault(snapshot: Snapshot, token: Token | None, facts: Facts) -> Code | None:
    if token is None:
        return Code.TOKEN_UNKNOWN
    if not snapshot.members[token.member_id].active:
        return Code.MEMBER_INACTIVE
    if token.revoked:
        return Code.TOKEN_REVOKED
    if snapshot.is_restored:
        return Code.RESTORED
    if facts.now >= token.expires:
        return Code.TOKEN_EXPIRED
    return Code.TOKEN_PAUSED if facts.now >= snapshot.members[token.member_id].vouched_until else None


def caller_fault(snapshot: Snapshot, caller: Caller, facts: Facts) -> Code | None:
    """Why this caller may use no tool at all."""
    if caller.token_id is not None:
        if code := token_fault(snapshot, snapshot.tokens.get(caller.token_id), facts):
            return code
        if not snapshot.tokens[caller.token_id].is_host:
            return Code.TOKEN_NOT_FOR_HOSTS
    member = snapshot.members.get(caller.member_id)
    if member is None or not member.active:
        return Code.MEMBER_INACTIVE
    if caller.role is not None and facts.now >= member.roles.get(caller.role, 0):
        return Code.NOT_IN_ROLE
    return None


def _by_grants(snapshot: Snapshot, caller: Caller, tool: Tool, grade: Grade, uri: str | None, facts: Facts) -> Decision:
    token = None if caller.token_id is None else snapshot.tokens[caller.token_id]
    best, fewest, narrowed = None, 0, False
    for grant in snapshot.grants_of(snapshot.members[caller.member_id], facts.now):
        if not _covers(grant, tool, grade, uri):
            continue
        if grant.deny:
            return denial(Code.DENIED, grant, role=grant.role)
        if caller.role is not None and grant.role != caller.role:
            continue
        if token and not _within_narrowing(token, grant, tool):
            narrowed = True
            continue
        approvals = snapshot.terms[grade].approvals if grant.approvals is None else grant.approvals
        if best is None or approvals < fewest:
            best, fewest = grant, approvals
    if best is None:
        return denial(Code.TOKEN_NARROWED if narrowed else Code.NOT_GRANTED)
    if fewest:
        return Decision(Verdict.HOLD, Reason(Code.NEEDS_APPROVAL, {"grade": grade}), best, fewest)
    return Decision(Verdict.ALLOW, GRANTED, best)


def _covers(grant: Grant, tool: Tool, grade: Grade, uri: str | None) -> bool:
    if grant.server is not None and grant.server != tool.server.slug:
        return False
    if grant.up_to is not None and RANK[grade] > RANK[grant.up_to]:
        return False
    names = grant.names.get(tool.section)
    if names is None:
        return not grant.names or (tool.kind is Kind.INSTRUCTIONS and not grant.deny)
    if names.covers(tool.server.slug, tool.name, tool.exposed_name):
        return True
    return uri is not None and (uri in names or (grant.deny and names.resembles(uri)))


def _within_narrowing(token: Token, grant: Grant, tool: Tool) -> bool:
    return (
        (not token.roles or grant.role in token.roles)
        and (not token.servers or tool.server.slug in token.servers or tool.skill is not None)
        and (
            not token.tools
            or token.tools.covers(tool.server.slug, tool.name, tool.exposed_name)
            or tool.kind is Kind.INSTRUCTIONS
        )
    )


def _tool_fault(tool: Tool, caller: Caller) -> Code | None:
    if not tool.server.enabled:
        return Code.SERVER_STOPPED
    if tool.server.load_error:
        return Code.SERVER_UNLOADABLE
    if caller.is_local not in (None, tool.server.local) or (tool.server.local and tool.kind is not Kind.TOOL):
        return Code.SERVER_LOCAL if tool.server.local else Code.NO_SUCH_TOOL
    if tool.definition.why_unusable:
        return Code.BAD_SCHEMA
    if tool.state is ToolState.SUSPENDED:
        return Code.SUSPENDED
    if tool.state is ToolState.GONE:
        return Code.GONE
    return Code.BAD_SCHEMA if tool.kind is Kind.TOOL and tool.definition.fault else None
