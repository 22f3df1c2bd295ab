"""What a call's typed context decides, with no database and no server."""

from dataclasses import replace

import pytest

from mcpcenter.calls.call import Call, Origin, SkillStepRef
from mcpcenter.calls.pipeline import events
from mcpcenter.calls.pipeline.context import CallContext
from mcpcenter.calls.pipeline.recorded_arguments import RecordedArguments
from mcpcenter.policy.decision import Caller, Decision, Reason, ReasonCode
from mcpcenter.policy.snapshot import Grant, Member, Server, Snapshot, Tool
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Grade, ToolKind, ToolState, Verdict
from mcpcenter.queries.auth.actor import Interface

STEP = SkillStepRef(skill="job", run_id="r1", step_id="first", run_digest="d1")


def make_context(grade=Grade.LOW, step=None, **fields):
    definition = Definition({"inputSchema": {"type": "object"}})
    tool = Tool(1, Server("shop"), ToolKind.TOOL, "echo", "shop_echo", grade, ToolState.ACTIVE, definition)
    tool = replace(tool, max_result_chars=5000)
    snapshot = Snapshot(1, {}, {7: Member(7, "dev")}, {}, {}, [])
    call = Call(Caller(7), ToolKind.TOOL, "shop_echo", {}, Origin(Interface.GATEWAY, trace_id="t1"), step=step)
    decision = Decision(Verdict.ALLOW, Reason(ReasonCode.GRANTED), Grant(3, "ops", "shop"))
    arguments = RecordedArguments(size=2, digest="abc", text=b"{}", is_masked=False, is_cut=False)
    return CallContext(snapshot, call, tool, decision, arguments, collecting_host=None, **fields)


@pytest.mark.parametrize(
    ("grade", "approvers", "may_retry"),
    [(Grade.LOW, None, True), (Grade.MEDIUM, None, False), (Grade.LOW, ["ops2"], False), (Grade.LOW, [], False)],
)
def test_only_a_read_that_needed_no_approval_may_be_sent_again(grade, approvers, may_retry):
    assert make_context(grade, approvers=approvers).may_retry is may_retry


def test_a_result_is_paged_unless_it_is_a_step_of_a_skill():
    assert make_context().page_limit.characters == 5000
    assert make_context(step=STEP).page_limit is None


def test_events_name_the_grant_the_step_and_the_approval_under_their_stored_names():
    fields = events.describe_call(make_context(step=STEP, ticket_id="k1", approvers=["ops2"]))

    expected = {"grant": 3, "skill": "job", "run": "r1", "step": "first", "run_digest": "d1", "door": "gateway"}
    assert fields.items() >= (expected | {"ticket": "k1", "approvers": ["ops2"]}).items()
    assert not fields.keys() & {"source", "host", "session", "check"}
