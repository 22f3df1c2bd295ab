"""Tests a skill against a check's expectations, once or under load."""

import asyncio
import math
import time
from contextlib import suppress
from statistics import mean

import msgspec

from mcpcenter.actions.calls import skill_runs
from mcpcenter.calls.call import Call, CallerRejected, Origin, make_trace_id
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.pipeline import respond
from mcpcenter.calls.read_answers import extract_text
from mcpcenter.calls.runtime.database import DatabaseThreads
from mcpcenter.calls.skills.steps import RUN_KEY, STEP_KEY, HandleCall
from mcpcenter.models import Check, CheckResult, Server
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.skill_expressions import SKILLS_SERVER, evaluate, evaluate_compared_value, list_references
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Interface

TIMEOUT_SECONDS = 600
MAX_SHOWN_LENGTH = 200


def build_calls(check: Check, caller: Caller, interface: Interface) -> list[Call]:
    """Return one call of the check's skill for each of its rounds."""
    count = check.rounds if check.load else 1
    return [_build_call(check, caller, interface) for _round in range(count)]


async def run_rounds(
    handle_call: HandleCall, database: DatabaseThreads, check: Check, calls: list[Call]
) -> list[CheckResult]:
    """Make all of a check's calls at once, and return a result for each."""
    return await asyncio.gather(*(_run_round(handle_call, database, check, call) for call in calls))


def combine_rounds(check: Check, caller: Caller, rounds: list[CheckResult]) -> CheckResult:
    """Return the check's result: that of its first failed round, or the verdict on its figures if it is under load."""
    result = next((each for each in rounds if each.fault), rounds[0])
    result.of = check
    result.is_unattended = caller.is_unattended
    servers_by_step = {step["id"]: step["server"] for step in check.skill.steps}
    result.server = Server.objects.filter(slug=servers_by_step.get(result.step, "")).first()
    if check.load:
        _judge_load(check, result, rounds)
    return result


def _build_call(check: Check, caller: Caller, interface: Interface) -> Call:
    origin = Origin(interface, host="check", trace_id=make_trace_id(), check=check.name)
    return Call(caller, ToolKind.TOOL, check.skill.name, check.arguments, origin, SKILLS_SERVER, joins_repeats=False)


async def _run_round(handle_call: HandleCall, database: DatabaseThreads, check: Check, call: Call) -> CheckResult:
    result = CheckResult(trace_id=call.origin.trace_id or "")
    start_time = time.perf_counter()
    try:
        answer = await handle_call(call, ClientChannel(TIMEOUT_SECONDS, approval_seconds=0))
    except CallerRejected as rejection:
        answer = respond.refused(call, rejection.reason)
    result.seconds = time.perf_counter() - start_time
    meta = answer.get("result", {}).get("_meta", {})
    run = await database(skill_runs.load, meta.get(RUN_KEY, ""), call.caller.member_id)
    if run is None or answer["result"].get("isError"):
        result.step = meta.get(STEP_KEY, "")
        result.detail = extract_text(answer)
        result.fault = "step" if result.step else "skill"
    else:
        _check_expectations(check, run.journal.variables | {"output": run.journal.output}, result)
    return result


def _check_expectations(check: Check, variables: Json, result: CheckResult) -> None:
    """Put the first expectation that is not met into the result, with the step that it is about."""
    unmet = next((expectation for expectation in check.expect if not _is_met(expectation, variables)), None)
    if unmet is None:
        return
    referenced = list_references(unmet) + list_references(check.skill.output or "@")
    step_ids = [name for section, name in referenced if section == "steps" and name]
    actual = msgspec.json.encode(evaluate_compared_value(unmet, variables)).decode()[:MAX_SHOWN_LENGTH]
    result.step = step_ids[0] if step_ids else check.skill.steps[-1]["id"]
    result.fault = "expectation"
    result.detail = f"{unmet} ← {actual}"


def _is_met(expectation: str, variables: Json) -> bool:
    """Return whether an expression is true as JMESPath has it, where the number 0 is true."""
    with suppress(ValueError):
        value = evaluate(expectation, variables)
        return bool(value) or (value is not False and value == 0)
    return False


def _judge_load(check: Check, result: CheckResult, rounds: list[CheckResult]) -> None:
    """Put the figures of the rounds into the result. If enough of them completed, only their times decide."""
    times = sorted(each.seconds for each in rounds)
    completion = 100 * mean(not each.fault for each in rounds)
    mean_seconds = mean(times)
    p95_seconds = times[math.ceil(len(times) * 0.95) - 1]
    result.figures = {
        "rounds": len(times),
        "completion": round(completion, 1),
        "mean": round(mean_seconds, 2),
        "p95": round(p95_seconds, 2),
    }
    if completion >= check.completion:
        is_slow = mean_seconds > check.mean_seconds or p95_seconds > check.p95_seconds
        result.fault = "load" if is_slow else ""
        result.step = ""
        result.detail = ""
