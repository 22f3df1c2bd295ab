"""These tests check that searches, exports, statistics and sessions agree with the raw events of the log."""

import csv
import html
import json
import math
import random
import re
from datetime import timedelta

import pytest
from django.utils.timezone import now

from audit.log import Entry, log_transaction
from audit.models import Event
from mcpcenter.actions.audit_log import rollups
from mcpcenter.models import Block, Server, Session, Tool, User
from mcpcenter.policy.call_stats import DURATION_BUCKET_FACTOR
from mcpcenter.queries.audit_log import search
from tests.support.center import list_events, make_browser, wait_for_event
from tests.support.waiting import wait_until


@pytest.fixture
def logged_calls(center, monkeypatch):
    """Write 700 varied calls and return them, newest first. The older ones are indexed, and the newest are not."""
    monkeypatch.setattr(rollups, "BLOCK_EVENTS", 64)
    monkeypatch.setattr("mcpcenter.queries.audit_log.search_index.BLOCK_GROUP_EVENTS", 256)
    monkeypatch.setattr(rollups, "EVENTS_PER_BATCH", 100)
    rng = random.Random(7)
    users = dict(User.objects.values_list("username", "pk"))
    with log_transaction() as log:
        for number in range(700):
            username = rng.choice(["dev", "ops1"])
            outcome = rng.choice(["ok"] * 6 + ["error", "timeout", "refused"])
            call = {
                "actor": username,
                "actor_id": users[username],
                "token_id": rng.choice([1, 2]),
                "host": f"h{number // 300}",
            }
            call |= {"server": rng.choice(["shop", "other"]), "tool": rng.choice("ab"), "grade": "low"}
            call |= {"outcome": outcome, "trace_id": f"t{number}", "session": f"s{number // 100}", "summary": "Needle"}
            call |= {"arguments": {"note": '申请退款 NEEDLE"x' if number % 97 == 0 else f"note {number}"}}
            call |= {"approvers": ["ops2"]} if number % 211 == 0 else {}
            if outcome != "refused":
                call |= {"duration_ms": rng.uniform(1, 3000 if call["tool"] == "b" else 50), "result_tokens": number}
            log.append(Entry("call.finished", call))
    rollups.roll_up_new_events()
    assert Block.objects.count() > 5
    return list_events("call.finished")[::-1]


def iter_results(api, query, path="/calls/"):
    """Yield the results of a search from all of its pages."""
    page = api.get(path, params=query | {"limit": 40}).json()
    while page["next"]:
        yield from page["results"]
        page = api.get(page["next"]).json()
    yield from page["results"]


@pytest.mark.parametrize("timeout", [1, 0])
def test_each_search_finds_just_what_the_raw_events_hold(center, logged_calls, monkeypatch, timeout):
    monkeypatch.setattr(search, "SEARCH_TIMEOUT_SECONDS", timeout)
    api = center.api("auditor")
    hour = timedelta(hours=1)
    for query, is_expected in [
        ({}, lambda call: True),
        *(({"search": text}, lambda call: "退款" in call["arguments"]["note"]) for text in ("退款", 'needle"x', "款")),
        ({"search": "note 123"}, lambda call: call["trace_id"] == "t123"),
        ({"member": "dev", "tool": "b"}, lambda call: (call["actor"], call["tool"]) == ("dev", "b")),
        ({"host": "h0", "token": 2}, lambda call: (call["host"], call["token_id"]) == ("h0", 2)),
        ({"session": "s3", "outcome": "error"}, lambda call: (call["session"], call["outcome"]) == ("s3", "error")),
        ({"approver": "ops2"}, lambda call: "approvers" in call),
        (
            {"trace_id": "t5", "grade": "low", "since": (now() - hour).isoformat()},
            lambda call: call["trace_id"] == "t5",
        ),
        ({"until": (now() - hour).isoformat()}, lambda call: False),
    ]:
        assert [call["seq"] for call in iter_results(api, query)] == [
            call["seq"] for call in logged_calls if is_expected(call)
        ], query


def test_a_search_of_all_events_gives_up_in_time_and_goes_on_from_there(center, logged_calls, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(search, "INITIAL_SCAN_EVENTS", 50)
    wanted = [call["seq"] for call in logged_calls if "退款" in call["arguments"]["note"]]
    api = center.api("auditor")
    assert len(api.get("/events/", params={"search": "退款"}).json()["results"]) == 1
    assert [event["seq"] for event in iter_results(api, {"search": "退款"}, "/events/")] == wanted
    assert [event["seq"] for event in iter_results(api, {"kind": "call.finished"}, "/events/")] == [
        call["seq"] for call in logged_calls
    ]
    browser = make_browser("auditor")
    queries = ["?q=退款"]
    shown = []
    while queries:
        page = browser.get("/audit/event/" + html.unescape(queries[0]))
        shown += [row[0].seq for row in page.context["rows"]]
        queries = re.findall(r'href="([^"]*)">Older events', page.text)
    assert shown == wanted


def test_an_old_change_is_reached_in_a_few_steps(logged_calls, monkeypatch, django_assert_max_num_queries):
    monkeypatch.setattr(search, "SEARCH_TIMEOUT_SECONDS", 600)
    monkeypatch.setattr(search, "INITIAL_SCAN_EVENTS", 2)
    with django_assert_max_num_queries(8):
        page = search.search_events(Event.objects.filter(seq=1), None, 50)
    assert ([event.seq for event in page.events], page.before) == ([1], None)


def test_members_find_their_own_calls_and_owners_their_servers(center, logged_calls):
    for user, field, value in (("dev", "actor", "dev"), ("owner", "server", "shop"), ("outsider", "actor", "")):
        own = [call["seq"] for call in logged_calls if call[field] == value]
        assert [call["seq"] for call in iter_results(center.api(user), {})] == own
        assert [json.loads(line)["seq"] for line in center.api(user).get("/calls/export/jsonl/").iter_lines()] == own


@pytest.mark.parametrize("days", ["1", "30"])
def test_the_dashboard_s_statistics_equal_those_of_the_raw_events(logged_calls, days):
    for scope in ({}, {"server": "shop"}, {"server": "shop", "tool": "b"}):
        calls = [call for call in logged_calls if scope.items() <= call.items()]
        ran = sorted(call["duration_ms"] for call in calls if call["outcome"] != "refused")
        shown = make_browser("auditor").get("/", scope | {"days": days}).context["whole"]
        assert shown.success == pytest.approx(100 * sum(call["outcome"] == "ok" for call in calls) / len(ran))
        assert shown.causes == {
            cause: sum(call["outcome"] == cause for call in calls) for cause in ("error", "timeout")
        }
        assert 1 <= shown.p95_ms / ran[math.ceil(len(ran) * 0.95) - 1] <= DURATION_BUCKET_FACTOR
        sessions = {(call["actor"], call["token_id"], call["session"]) for call in calls}
        assert shown.tokens_per_session == round(sum(call.get("result_tokens", 0) for call in calls) / len(sessions))
    rows = make_browser("owner").get("/?server=shop").context["rows"]
    assert [(name, stats.is_slow) for name, stats in rows] == [("b", True), ("a", False)]
    assert make_browser("dev").get("/?server=shop").status_code == 403


def test_csv_cells_stay_text(center):
    for text in ("=1+1", "1234567890123456789", "退款"):
        center.host("dev").text("shop_echo", text=text)
    wait_until(lambda: len(list_events("call.finished")) == 3)
    content = center.api("auditor").get("/calls/export/csv/").content
    assert content.startswith(b"\xef\xbb\xbf")
    rows = csv.DictReader(content.decode("utf-8-sig").splitlines())
    assert [row["summary"] for row in rows] == ["退款", "'1234567890123456789", "'=1+1"]
    assert wait_for_event("calls.exported")["actor"] == "auditor"


def test_a_host_without_sessions_is_grouped_by_token_and_idle_gap(center):
    host = center.host("dev")
    for count, is_idle in enumerate([False, True, False], 1):
        host.text("shop_echo", text="a")
        wait_until(lambda count=count: len(list_events("call.finished")) == count)
        rollups.roll_up_new_events()
        if is_idle:
            Session.objects.update(ended=0)
    assert list(Session.objects.order_by("id").values_list("calls", flat=True)) == [2, 1]


def test_a_full_result_is_kept_only_if_its_server_opts_in_and_reading_it_is_recorded(center, shop):
    api = center.api("owner")
    answers = []
    for count, minutes in enumerate([0, 5], 1):
        center.apply(shop.policy(keep_results_minutes=minutes))
        center.host("dev").text("shop_echo", text="x" * 900)
        wait_until(lambda count=count: len(list_events("call.finished")) == count)
        answers.append(f"/calls/{wait_for_event('call.finished')['seq']}/result/")
    wait_until(lambda: api.post(answers[1]).is_success)
    assert api.post(answers[1]).json()["result"]["content"][0]["text"] == "x" * 900
    assert (api.post(answers[0]).status_code, center.api("dev").post(answers[1]).status_code) == (404, 403)
    assert wait_for_event("result.read")["actor"] == "owner"


def test_a_trace_id_goes_on_to_the_server_and_comes_back(center, shop):
    host = center.host("dev")
    given = "ab" * 16
    for meta in ({}, {"traceparent": f"00-{given}-{'1' * 16}-01"}):
        trace_id = host.call_tool("shop_echo", {"text": "a"}, meta=meta).meta["mcpcenter/trace_id"]
        assert (
            shop.calls[-1]["_meta"]["traceparent"].split("-")[1]
            == wait_for_event("call.started")["trace_id"]
            == trace_id
        )
    assert trace_id == given


def test_an_unused_tool_is_retired_with_one_click(center):
    center.host("dev").text("shop_echo", text="a")
    wait_for_event("call.finished")
    rollups.roll_up_new_events()
    browser = make_browser("owner")
    assert browser.get("/").context["unused"] == []
    Server.objects.update(first_discovered_at=now() - timedelta(days=31))
    assert {"echo", "refund"} & {tool.name for tool in browser.get("/").context["unused"]} == {"refund"}
    browser.post("/", {"retire": "shop_refund"})
    assert Tool.objects.get(name="refund").grade == ""
