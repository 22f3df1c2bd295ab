"""The whole call path, driven through `CallService` with a real server and database but no running center."""

import pytest
from anyio.from_thread import start_blocking_portal
from django.db import OperationalError

from mcpcenter.actions import approvals
from mcpcenter.actions.calls import skill_runs, state_machine
from mcpcenter.calls.call import Call, Origin, make_trace_id
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.pipeline.respond import find_ticket
from mcpcenter.calls.read_answers import extract_text
from mcpcenter.calls.service import CallService
from mcpcenter.models import Approval, Server, Ticket, User
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy, list_events, wait_for_event

REFUND = {"order": "a", "amount": 1}
NOTE_STEP = {"id": "note", "server": "shop", "tool": "add_note", "arguments": {"text": "a"}}
SLOW_STEP = {"id": "wait", "server": "shop", "tool": "get_when_open"}


@pytest.fixture
def call(database, shop):
    """Return a function that makes one call as a member, and returns its answer."""
    apply_policy(shop.policy())
    discover_servers(Server.objects.all(), by=COMMAND_ACTOR)

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(CallService.open()) as service:

        def make_call(user, name, arguments, wait_seconds=10):
            caller = Caller(User.objects.get(username=user).pk, is_local=False)
            origin = Origin(Interface.CONSOLE, "203.0.113.9", host="console", trace_id=make_trace_id())
            request = Call(caller, ToolKind.TOOL, name, arguments, origin)

            async def run():
                return await service.call(request, ClientChannel(wait_seconds, approval_seconds=0))

            return portal.call(run)

        yield make_call


def approve(ticket, user):
    approver = Actor(Interface.CONSOLE, User.objects.get(username=user))
    approvals.approve(Approval.objects.get(pk=ticket), by=approver)


def add_skill(*steps):
    apply_policy({"skills": {"job": {"description": "Does a job.", "steps": steps}}})


def lose_database(*arguments):
    raise OperationalError("gone")


def without(event, *names):
    return {name: value for name, value in event.items() if name not in names}


def test_an_allowed_call_has_two_events_with_these_stored_fields(call):
    assert extract_text(call("dev", "shop_echo", {"text": "你好"})) == "你好"

    started = wait_for_event("call.started")
    finished = wait_for_event("call.finished")
    generated = ("format", "key", "at", "seq", "kind", "actor_id", "trace_id", "grant", "arguments_digest")
    shared = {
        "actor": "dev",
        "token": None,
        "token_id": None,
        "door": "console",
        "source": "203.0.113.9",
        "host": "console",
        "name": "shop_echo",
        "type": "tool",
        "server": "shop",
        "tool": "echo",
        "grade": "low",
        "decision": "allow",
        "reason": "granted",
        "arguments": {"text": "你好"},
        "arguments_size": 17,
    }
    assert started.keys() >= set(generated)
    assert without(started, *generated, "lease") == shared
    ending = {"closes": started["seq"], "outcome": "ok", "cause": None, "summary": "你好"}
    assert without(finished, *generated, "duration_ms", "result_size", "result_tokens") == shared | ending


def test_a_denied_call_is_recorded_and_never_sent(call, shop):
    answer = call("dev", "shop_refund", REFUND)

    assert answer["result"]["_meta"]["mcpcenter/refusal"] == "not_granted"
    assert [event["reason"] for event in list_events("call.refused")] == ["not_granted"]
    assert shop.calls == []


def test_a_held_call_runs_once_after_its_approval_and_names_its_approvers(call, shop):
    ticket = find_ticket(call("ops1", "shop_refund", REFUND))
    assert shop.calls == []

    approve(ticket, "ops2")
    answers = [call("ops1", "center_continue", {"ticket": ticket}) for _ in range(2)]

    assert [extract_text(answer) for answer in answers] == ["refund done"] * 2
    assert shop.ran("refund") == [REFUND]
    assert wait_for_event("call.finished", ticket=ticket)["approvers"] == ["ops2"]


def test_a_slow_call_gets_a_ticket_that_only_its_member_can_collect(call, shop):
    ticket = find_ticket(call("dev", "shop_get_when_open", {}, wait_seconds=0))
    assert Ticket.objects.get(pk=ticket).state == "running"
    shop.gate_is_open = True

    stolen = call("ops1", "center_continue", {"ticket": ticket})

    assert stolen["result"]["_meta"]["mcpcenter/refusal"] == "no_such_ticket"
    assert extract_text(call("dev", "center_continue", {"ticket": ticket})) == "get_when_open done"


def test_a_skill_goes_on_after_a_slow_step_without_repeating_an_earlier_one(call, shop):
    add_skill(NOTE_STEP, SLOW_STEP)
    answer = call("ops1", "skill_job", {}, wait_seconds=0.2)
    shop.gate_is_open = True
    while ticket := find_ticket(answer):
        answer = call("ops1", "center_continue", {"ticket": ticket})

    assert extract_text(answer) == "get_when_open done"
    assert [params["name"] for params in shop.calls] == ["add_note", "get_when_open"]


def test_a_skill_whose_first_step_runs_is_not_called_refused_when_the_database_fails(call, shop, monkeypatch):
    add_skill(SLOW_STEP)
    ticket = find_ticket(call("ops1", "skill_job", {}, wait_seconds=0))
    monkeypatch.setattr(skill_runs, "claim", lose_database)

    meta = call("ops1", "center_continue", {"ticket": ticket})["result"]["_meta"]

    shop.gate_is_open = True
    assert (meta["mcpcenter/outcome"], meta["mcpcenter/withheld"]["reason"]) == ("running", "log_unavailable")


def test_a_skill_that_ran_is_not_called_refused_when_the_database_fails_on_collecting_it(call, monkeypatch):
    add_skill(NOTE_STEP)
    run_id = call("ops1", "skill_job", {})["result"]["_meta"]["mcpcenter/run"]
    monkeypatch.setattr(state_machine, "collect", lose_database)

    meta = call("ops1", "center_continue", {"ticket": run_id})["result"]["_meta"]

    assert meta == {"mcpcenter/outcome": "ok", "mcpcenter/withheld": {"reason": "log_unavailable", "ticket": run_id}}
