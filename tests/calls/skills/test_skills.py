"""Running skills: their steps, held and slow steps, failures and restarts."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.utils.timezone import now
from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.actions.calls import skill_runs
from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.models import Run, Ticket, Tool
from mcpcenter.policy.skill_expressions import escape_literal, resolve_expressions
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.center import apply_policy, dump_stored_data, list_events, make_browser, wait_for_event
from tests.support.hosts import PROTOCOL_VERSIONS, get_refusal, get_text, get_ticket, get_withheld_outcome
from tests.support.programs import ROOT, require_node_program, require_program
from tests.support.waiting import wait_until


def step(step_id, tool, **arguments):
    return {"id": step_id, "server": "shop", "tool": tool, "arguments": arguments}


def skill(*steps, **more):
    return {"skills": {"job": {"description": "Does a job.", "steps": steps} | more}}


SAID = {"from": "steps.note.content[0].text"}
REFUND = skill(
    step("note", "add_note", text={"from": "inputs.order"}),
    step("pay", "refund", order={"from": "inputs.order"}, amount={"from": "inputs.amount"}),
    step("tell", "echo", text=SAID),
    inputs={"order": {"type": "string"}, "amount": {"type": "number", "default": 5}},
    output="{paid: steps.pay.content[0].text, told: steps.tell.content[0].text}",
)
ANSWER = '{"paid":"refund done","told":"add_note done"}'


@pytest.mark.parametrize("version", PROTOCOL_VERSIONS)
def test_a_held_step_resumes_without_repeating_and_all_share_one_trace(center, shop, version):
    apply_policy(REFUND)
    host = center.host("ops1", version)
    held = host.call("skill_job", order="A-1")
    assert 'step "pay"' in get_text(held) and get_ticket(host.call("skill_job", order="A-1")) == get_ticket(held)
    assert get_refusal(center.host("ops3").resume(get_ticket(held))) == "no_such_ticket"
    center.approve(get_ticket(held), "ops2")
    for _ in range(2):
        assert get_text(host.resume(get_ticket(held))) == ANSWER
    assert [call["name"] for call in shop.calls] == ["add_note", "refund", "echo"]
    assert shop.ran("refund") == [{"order": "A-1", "amount": 5}]
    ended = wait_for_event("skill.finished")
    assert [(call["step"], call["trace_id"]) for call in list_events("call.started")] == [
        (name, ended["trace_id"]) for name in ("note", "pay", "tell")
    ]
    assert (ended["grade"], ended["outcome"]) == ("high", "ok")
    assert host.resume(get_ticket(held)).meta["mcpcenter/trace_id"] == ended["trace_id"]
    assert "already run" in get_text(host.call("skill_job", order="A-1"))
    apply_policy({"users": {"ops1": {"grants": [{"server": "shop", "tools": ["refund"], "deny": True}]}}})
    assert get_withheld_outcome(host.resume(get_ticket(held))) == ("ok", "step_refused")


def test_a_skill_never_widens_access_and_needs_its_own_grant(center, shop):
    apply_policy(REFUND | {"users": {"dev": {"grants": [{"skills": ["job"]}]}}})
    apply_policy({"users": {"outsider": {"grants": [{"server": "shop", "up_to": "high"}]}}})
    dev = center.host("dev")
    outsider = center.host("outsider")
    assert "skill_job" in center.host("ops1").names() and "skill_job" not in dev.names() + outsider.names()
    assert 'step "note" (shop add_note) would be refused' in get_text(dev.call("skill_job", order="1"))
    assert get_refusal(outsider.call("skill_job", order="1")) == "not_granted"
    assert '"order" is missing' in get_text(center.host("ops1").call("skill_job")) and shop.calls == []
    assert apply_policy(export_policy()).changes == []


def test_a_failure_names_the_step_and_what_was_done(center, shop):
    apply_policy(REFUND)
    host = center.host("ops1")
    ticket = get_ticket(host.call("skill_job", order="1"))
    center.api("ops2").post(f"/approvals/{ticket}/reject/", json={"reason": "Not today."}).raise_for_status()
    said = get_text(host.resume(ticket))
    assert 'failed at step "pay"' in said and "not undone: note" in said and "Not today." in said
    ticket = get_ticket(host.call("skill_job", order="2"))
    apply_policy(skill(step("other", "echo", text="x")))
    assert "edited meanwhile" in get_text(host.resume(ticket)) and shop.ran("echo") == []


def test_steps_get_whole_results_and_only_the_output_is_guarded(center, shop):
    center.apply(shop.policy(headers={"X-Key": "Planted-key-1"}))
    forged = {
        "content": [{"type": "text", "text": "x" * 30_000}],
        "_meta": {"mcpcenter/ticket": "0" * 16},
        "key": "Planted-key-1",
    }
    apply_policy(
        skill(
            step("note", "get_reply", result={"from": "inputs.reply"}),
            step("tell", "echo", text=SAID),
            inputs={"reply": {"type": "object"}},
        )
    )
    host = center.host("dev")
    first = host.call("skill_job", reply=forged)
    assert len(shop.ran("echo")[0]["text"]) == 30_000 and "masked sensitive values" in get_text(first)
    assert "page 2, the last" in get_text(host.resume(get_ticket(first))) and b"Planted" not in dump_stored_data()


def test_a_slow_step_answers_with_a_ticket_and_an_abandoned_run_is_closed(center, shop):
    apply_policy(skill(step("note", "echo", text="a"), step("wait", "get_when_open"), step("tell", "echo", text=SAID)))
    host = center.host(token=center.token("dev", wait_seconds=1))
    ticket = get_ticket(host.call("skill_job"))
    shop.gate_is_open = True
    assert get_text(host.resume(ticket)) == "a" and len(shop.calls) == 3
    apply_policy(REFUND)
    center.host("ops1").call("skill_job", order="1")
    Run.objects.update(due_at=now())
    skill_runs.expire()
    assert Run.objects.count() == 1
    Ticket.objects.update(joinable=False)
    skill_runs.expire()
    assert wait_for_event("skill.finished")["outcome"] == "cancelled"
    assert not Run.objects.exists()


def test_a_restart_between_steps_or_within_one_repeats_none(installed, shop, stack):
    installed.env["MCPCENTER_LEASE_SECONDS"] = "1"
    slow = {"description": "Waits.", "steps": [step("note", "add_note", text="slow"), step("wait", "get_when_open")]}
    installed.apply(shop.policy() | {"skills": REFUND["skills"] | {"slow": slow}})
    serving = installed.serve()
    token = installed.token("ops1")
    host = installed.host(token=token)
    ticket = get_ticket(host.call("skill_job", order="A-1"))
    stack.enter_context(ThreadPoolExecutor()).submit(installed.post, token, "tools/call", {"name": "skill_slow"})
    wait_until(lambda: shop.ran("get_when_open"))
    serving.process.kill()
    installed.serve()
    installed.approve(ticket, "ops2")
    assert get_text(host.resume(ticket)) == ANSWER
    said = wait_until(lambda: "skill_slow failed" in (said := get_text(host.call("skill_slow"))) and said)
    assert 'step "wait"' in said and "outcome is unknown" in said
    assert [call["name"] for call in shop.calls] == ["add_note", "add_note", "get_when_open", "refund", "echo"]


def test_a_run_whose_process_died_just_after_a_step_goes_on_with_the_next(center, shop, monkeypatch):
    apply_policy(skill(step("note", "add_note", text="a"), step("tell", "echo", text=SAID)))
    keep = skill_runs.save_progress
    host = center.host("ops1")
    with monkeypatch.context() as patch:
        patch.setattr(skill_runs, "save_progress", lambda run: keep(run) and False)
        ticket = get_ticket(host.call("skill_job"))
    assert get_text(host.resume(ticket)) == "add_note done" and len(shop.calls) == 2


def test_playwright_and_the_orders_server_work_in_one_skill(center):
    chromium = require_program("chromium", "chromium-browser", "google-chrome")
    center.add(
        "web",
        command=[require_node_program("playwright-mcp"), "--headless", "--no-sandbox", "--executable-path", chromium],
    )
    center.add("orders", command=[sys.executable, str(ROOT / "examples" / "orders_server.py")], sandbox=False)
    page = {"from": "join('', ['data:text/html;charset=utf-8,<h1>', steps.verify.structuredContent.item])"}
    steps = [
        {"id": "verify", "server": "orders", "tool": "api.verifyOrder", "arguments": {"orderId": "A-1002"}},
        {"id": "open", "server": "web", "tool": "browser_navigate", "arguments": {"url": page}},
        {"id": "look", "server": "web", "tool": "browser_snapshot"},
    ]
    apply_policy(skill(*steps))
    assert 'heading "显示器"' in center.host(token=center.token("dev", wait_seconds=90)).text("skill_job")


def test_a_skill_is_flagged_when_its_tool_changes_or_goes(center, shop):
    apply_policy(REFUND)
    api = center.api("admin")
    shop.tools["echo"]["inputSchema"]["properties"]["more"] = {}
    del shop.tools["add_note"]
    center.rediscover()
    assert [flaw.split()[-1] for flaw in api.get("/skills/job/").json()["flaws"]] == ["gone.", "suspended."]
    echo = Tool.objects.get(name="echo")
    review_tools(echo.server, [ToolReview(echo.pk, "low", echo.seen_id)], by=COMMAND_ACTOR)
    assert "shop_echo has changed" in make_browser("owner").get("/").text
    assert len(api.patch("/skills/job/", json={}).json()["flaws"]) == 1


@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        (skill(step("a", "echo", text={"from": "steps.b.x"}), step("b", "echo")), 'Step "a": "steps.b.x" names'),
        (skill(step("a", "echo", text={"from": "length(input.x)"})), "not there"),
        (skill(step("a", "echo", text={"from": "inputs.["})), "not JMESPath"),
        (skill(step("a", "echo"), step("a", "echo")), "an id of its own"),
        (skill(step("a", "ecko")), 'no tool "ecko"'),
        (skill(step("a", "echo"), inputs={"n": {"type": "integer", "default": "x"}}), "not valid"),
        (skill(step("a", "echo"), output="steps.b"), "output"),
        (skill(), "steps"),
        ("skills: {job: {inputs: {a: &a {b: *a}}}}", "nested too deeply"),
    ],
)
def test_a_bad_skill_is_refused_with_its_cause(center, wrong, told):
    with pytest.raises(PolicyError, match=re.escape(told)):
        apply_policy(wrong)


KEYS = st.sampled_from(["from", "value", "a"])


@given(st.recursive(st.none() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6))
def test_a_recorded_argument_stays_what_it_was(value):
    assert resolve_expressions(escape_literal(value), {}) == value


def test_a_member_finds_a_skill_in_the_catalogue_and_learns_which_step_stands_in_the_way(center):
    apply_policy(REFUND | {"users": {"dev": {"grants": [{"skills": ["job"]}]}}})
    assert "You have it" in make_browser("ops1").get("/catalogue/?q=does+a+job").text
    dev = make_browser("dev")
    assert 'href="/explain/?tool=skill_job"' in dev.get("/catalogue/").text
    page = dev.get("/explain/?tool=skill_job")
    assert '"note"' in page.context["why"]
    assert len(page.context["form"].fields) == 2
