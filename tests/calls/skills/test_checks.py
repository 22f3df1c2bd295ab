"""Checks of skills and the basic checks of servers."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command
from django.utils.timezone import now

from mcpcenter.console.links import get_page_url
from mcpcenter.models import Channel, CheckResult, Delivery, Server
from mcpcenter.notify import alerts
from mcpcenter.notify.messages import build_message
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from mcpcenter.queries.checks import iter_due_checks
from mcpcenter.tasks import jobs
from tests.calls.skills.test_skills import skill, step
from tests.servers.oauth_shop import OAuthShop
from tests.servers.shop import text_result
from tests.support.asgi_server import AsgiServer
from tests.support.center import apply_policy, make_browser, wait_for_event
from tests.support.jobs import run_job
from tests.support.waiting import wait_until


def checked(shop, *steps, **check):
    policy = shop.policy() | skill(
        *steps or [step("first", "echo", text="a"), step("second", "echo", text={"from": "inputs.n"})],
        inputs={"n": {"type": "string"}},
    )
    policy["users"]["bot"] = {"kind": "service", "grants": [{"server": "*", "up_to": "critical"}]}
    expect = ["steps.first.content[0].text == 'a'", "output == '007'"]
    apply_policy(
        policy
        | {"checks": {"works": {"skill": "job", "account": "bot", "inputs": {"n": "007"}, "expect": expect} | check}}
    )


def sweep():
    run_job(jobs.start_checks)


def test_a_check_fails_naming_the_step_when_an_answer_changes_and_its_owner_is_told(
    center, shop, tmp_path, monkeypatch
):
    checked(shop)
    assert apply_policy(export_policy()).changes == []
    call_command("run_checks")
    assert list(iter_due_checks()) == [] and wait_for_event("skill.finished")["actor"] == "bot"

    async def changed(context, name, arguments):
        return text_result(arguments["text"].replace("007", "<7>\x01"))

    monkeypatch.setattr(shop, "call", changed)
    with pytest.raises(CommandError, match="Failed: works"):
        call_command("run_checks", "shop", "--junit", tmp_path / "checks.xml")
    suite = ElementTree.parse(tmp_path / "checks.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert 'step "second"' in (why := suite.find("*/failure").get("message")) and "<7>" in why
    assert "step &quot;second&quot;" in make_browser("owner").get(get_page_url(Server.objects.get())).text
    Channel.objects.create(name="hook", kind="webhook", url="${secret:absent}", key="k")
    alerts.update_alerts()
    assert list(map(str, build_message(Delivery.objects.get()).people)) == ["owner"]


def test_checks_run_on_their_schedule_and_after_a_definition_changes(center, shop):
    checked(shop)
    for _ in range(2):
        sweep()
    assert CheckResult.objects.count() == 2
    CheckResult.objects.update(at=now() - timedelta(minutes=61))
    assert list(map(str, iter_due_checks())) == ["works"]
    sweep()
    shop.tools["echo"]["inputSchema"]["required"] = []
    center.rediscover()
    sweep()
    assert 'step "first"' in center.api("owner").get("/checks/works/results/").json()[0]["text"]


def test_an_unattended_check_uses_only_low_tools_and_an_attended_one_its_pressers(center, shop):
    checked(shop, step("first", "add_note", text="a"), expect=[])
    assert "only low tools" in center.api("admin").post("/checks/works/run/").json()["text"] and shop.calls == []
    assert center.api("admin").patch("/checks/works/", json={"account": "ops1"}).status_code == 400
    center.api("admin").patch("/checks/works/", json={"account": None}).raise_for_status()
    assert not center.api("owner").post("/checks/works/run/").json()["passed"]
    apply_policy({"users": {"owner": {"grants": [{"server": "*", "up_to": "medium"}]}}})
    assert center.api("owner").post("/checks/works/run/").json()["passed"] and len(shop.calls) == 1


def test_a_load_check_runs_its_rounds_at_once_against_thresholds(center, shop, stack):
    checked(shop, step("first", "get_when_open"), expect=[], load=True)
    api = center.api("admin")
    running = stack.enter_context(ThreadPoolExecutor()).submit(api.post, "/checks/works/run/")
    wait_until(lambda: len(shop.calls) == 10)
    shop.gate_is_open = True
    assert running.result().json()["passed"] and running.result().json()["figures"]["completion"] == 100
    api.patch("/checks/works/", json={"p95_seconds": 0}).raise_for_status()
    assert "past a threshold" in api.post("/checks/works/run/").json()["text"]
    center.apply(shop.policy(limits=[{"calls": 9}]))
    assert 'Step "first" failed. 90.0% of 10 rounds' in api.post("/checks/works/run/").json()["text"]


def test_the_basic_check_finds_a_server_that_ignores_its_credential(center, shop, stack):
    (guarded := OAuthShop()).bearers = {"Shared-key-1": "all"}
    url = stack.enter_context(AsgiServer(guarded.http_app)).url + "/mcp"
    center.add("vault", url=url, headers={"Authorization": "Bearer Shared-key-1"})
    call_command("run_checks")
    center.apply(shop.policy(headers={"X-Key": "Other-key-1"}))
    with pytest.raises(CommandError, match=r"Failed: shop$"):
        call_command("run_checks")


def test_an_example_that_is_nested_too_deeply_is_refused_by_name(center):
    policy = skill(step("first", "echo", text="a"), inputs={"n": {"type": "array"}})
    with pytest.raises(PolicyError, match=r"checks\.works\.inputs"):
        apply_policy(policy | {"checks": {"works": {"skill": "job", "inputs": {"n": "[" * 100_000}}}})
