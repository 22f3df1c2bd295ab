"""Running checks: a skill against its expectations, and the basic ones that every server gets."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace
from statistics import mean

import msgspec
from django.core.exceptions import ValidationError
from django.db import connection
from django.utils.translation import gettext as _

from mcpcenter.actions import health, runs
from mcpcenter.calls import router
from mcpcenter.calls.call import Call, CallerRejected, ClientChannel
from mcpcenter.calls.discovery.diagnosis import diagnose
from mcpcenter.calls.discovery.discover import discover
from mcpcenter.calls.pipeline import events, respond
from mcpcenter.calls.runtime.core import Runtime, run_sync
from mcpcenter.calls.skills.steps import RUN_KEY, STEP_KEY
from mcpcenter.models import Check, CheckResult, Secret, Server
from mcpcenter.policy.credentials import REFERENCE
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.skills import SKILLS, compared, evaluate, references
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor
from mcpcenter.queries.checks import definitions_behind
from mcpcenter.queries.endpoints import endpoint_of
from mcpcenter.queries.wording import failure_text

PATIENCE_SECONDS = 600
LONGEST_VALUE = 200


def run_check(subject: Check | Server, *, by: Actor) -> CheckResult:
    require(by, "discover" if isinstance(subject, Server) else "run", subject)
    definitions, began = definitions_behind(subject), time.perf_counter()
    result = _basic(subject, by) if isinstance(subject, Server) else _of_skill(subject, by)
    result.definitions, result.seconds = definitions, time.perf_counter() - began
    return health.note_result(result)


def _basic(server: Server, by: Actor) -> CheckResult:
    for found in discover([server], by=by):
        if found.cause:
            return CheckResult(server=server, fault="doctor", detail=failure_text(found.cause, found.detail))
    return CheckResult(server=server, fault="open" if _lists_without_credentials(server) else "")


def _lists_without_credentials(server: Server) -> bool:
    if not server.url or not server.enabled or server.local or not (server.auth or server.names_in_address):
        return False
    for_proxy = Secret.revealed(name__in=server.secret_names - server.names_in_address)
    plain = {name: value for name, value in server.headers.items() if not REFERENCE.search(value)}
    anonymous = replace(endpoint_of(server, for_proxy), headers=plain, missing_secret="", has_logins=False)
    connection.close()
    return bool(asyncio.run(diagnose(anonymous)).catalog)


def _of_skill(check: Check, by: Actor) -> CheckResult:
    if (member := check.account or by.member) is None:
        raise ValidationError(_("Give %(check)s a service account to run as.") % {"check": check})
    caller = Caller(member.pk, is_local=False, is_unattended=check.account is not None)
    origin = {"door": by.door, "host": "check", "check": check.name}

    async def all_rounds(runtime: Runtime) -> list[CheckResult]:
        return await asyncio.gather(*(_round(runtime, check, caller, origin) for _round_number in range(count)))

    count, steps = check.rounds if check.load else 1, {step["id"]: step["server"] for step in check.skill.steps}
    rounds = run_sync(all_rounds)
    result = next((each for each in rounds if each.fault), rounds[0])
    result.of, result.is_unattended = check, caller.is_unattended
    result.server = Server.objects.filter(slug=steps.get(result.step, "")).first()
    if check.load:
        _judge_load(check, result, rounds)
    return result


def _judge_load(check: Check, result: CheckResult, rounds: list[CheckResult]) -> None:
    times, completion = sorted(each.seconds for each in rounds), 100 * mean(not each.fault for each in rounds)
    usual, p95 = mean(times), times[math.ceil(len(times) * 0.95) - 1]
    result.figures = {
        "rounds": len(times),
        "completion": round(completion, 1),
        "mean": round(usual, 2),
        "p95": round(p95, 2),
    }
    if completion >= check.completion:
        result.fault = "load" if usual > check.mean_seconds or p95 > check.p95_seconds else ""
        result.step = result.detail = ""


async def _round(runtime: Runtime, check: Check, caller: Caller, origin: Json) -> CheckResult:
    result, began = CheckResult(trace_id=events.trace_id()), time.perf_counter()
    call = Call(caller, Kind.TOOL, check.skill.name, check.arguments, origin | {"trace_id": result.trace_id}, SKILLS)
    try:
        answer = await router.run(runtime, call, ClientChannel(PATIENCE_SECONDS, approval_seconds=0))
    except CallerRejected as refusal:
        answer = respond.refused(call, refusal.reason)
    result.seconds, told = time.perf_counter() - began, answer.get("result", {}).get("_meta", {})
    run = await runtime.database(runs.load, told.get(RUN_KEY, ""), caller.member_id)
    if run is None or answer["result"].get("isError"):
        result.step, result.detail = told.get(STEP_KEY, ""), respond.text_of(answer)
        result.fault = "step" if result.step else "skill"
    else:
        _compare(check, run.journal.known | {"output": run.journal.output}, result)
    return result


def _compare(check: Check, known: Json, result: CheckResult) -> None:
    for expectation in check.expect:
        with suppress(ValueError):
            if (value := evaluate(expectation, known)) or (value is not False and value == 0):
                continue
        about = references(expectation) + references(check.skill.output or "@")
        result.step = next((name for top, name in about if top == "steps" and name), check.skill.steps[-1]["id"])
        found = msgspec.json.encode(compared(expectation, known)).decode()[:LONGEST_VALUE]
        result.fault, result.detail = "expectation", f"{expectation} ← {found}"
        return
