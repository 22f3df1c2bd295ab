"""These tests check that calls are shown in the order in which they were made, whenever they ended."""

import csv
import html
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from audit import retention
from audit.verify import find_integrity_problems
from mcpcenter.actions.audit_log import rollups
from mcpcenter.models import Server, Session, User
from mcpcenter.queries.audit_log import search, search_index, session_timeline
from tests.queries.audit_log.test_search import iter_results
from tests.support.call_log import CallLog, time_at
from tests.support.center import apply_policy, list_events, make_browser, wait_for_event
from tests.support.waiting import wait_until


@pytest.fixture
def log(empty_center, monkeypatch):
    monkeypatch.setattr(rollups, "BLOCK_EVENTS", 4)
    monkeypatch.setattr(rollups, "EVENTS_PER_BATCH", 3)
    monkeypatch.setattr(search_index, "UNINDEXED_BATCH_EVENTS", 5)
    apply_policy({"users": {"dev": {}, "admin": {"admin": True}}})
    return CallLog(member_id=User.objects.get(username="dev").pk)


@pytest.fixture
def api(log, empty_center):
    return empty_center.api("admin")


def list_trace_ids(calls):
    return [call["trace_id"] for call in calls]


def list_shown_trace_ids(path):
    return [call.trace_id for call in make_browser("admin").get(path).context["events"]]


def test_a_slow_call_stays_before_the_quick_one_that_followed_it(center, shop):
    token = center.token("dev")
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(center.post, token, "tools/call", {"name": "shop_get_when_open"})
        wait_until(lambda: shop.calls)
        center.host(token=token).text("shop_echo", text="refund")
        wait_for_event("call.finished")
        shop.gate_is_open = True
        slow.result()
    wait_until(lambda: len(list_events("call.finished")) == 2)
    rollups.roll_up_new_events()
    api = center.api("auditor")
    browser = make_browser("admin")
    newest_first = ["echo", "get_when_open"]

    calls = api.get("/calls/").json()["results"]
    assert [call["tool"] for call in calls] == newest_first
    assert [call["started_at"] for call in calls] == [start["at"] for start in list_events("call.started")[::-1]]
    assert [(call["seq"], call["at"]) for call in calls] == [
        (end["seq"], end["at"]) for end in list_events("call.finished")
    ]
    assert api.get(f"/calls/{calls[1]['seq']}/").json() == calls[1]
    lines = map(json.loads, api.get("/calls/export/jsonl/").iter_lines())
    rows = csv.DictReader(api.get("/calls/export/csv/").iter_lines())
    for exported in (lines, rows):
        assert [(call["tool"], call["started_at"]) for call in exported] == [
            (call["tool"], call["started_at"]) for call in calls
        ]
    for path in ("/", "/mcpcenter/call/"):
        assert [call.tool for call in browser.get(path).context["events" if path != "/" else "calls"]] == newest_first
    session = Session.objects.get().pk
    assert [
        call.tool for call in browser.get(f"/mcpcenter/session/{session}/change/").context["events"]
    ] == newest_first[::-1]
    steps = browser.get(f"/mcpcenter/skill/add/?session={session}").context["steps"]
    assert [step["tool"] for step in steps] == newest_first[::-1]


def test_a_period_holds_the_calls_made_in_it_and_pages_show_that_time(log, api, settings):
    settings.TIME_ZONE = "UTC"
    log.start(-7, "slow")
    for second in range(1, 6):
        log.call(second, f"quick{second}")
    slow = log.finish(9, "slow")
    log.call(10, "last")
    for _pass in ("before the index", "with the index"):
        assert list_trace_ids(iter_results(api, {"until": time_at(0).isoformat()})) == ["slow"]
        assert list_trace_ids(iter_results(api, {"since": time_at(5).isoformat()})) == ["last", "quick5"]
        rollups.roll_up_new_events()
    for path in ("call/", f"call/{slow}/change/", "session/", f"session/{Session.objects.get().pk}/change/"):
        assert "2026-03-02 17:59:53" in make_browser("admin").get(f"/mcpcenter/{path}").text


@pytest.mark.parametrize("timeout", [60, 0])
def test_pages_neither_drop_nor_repeat_calls_that_end_in_any_order(log, api, monkeypatch, timeout):
    monkeypatch.setattr(search, "SEARCH_TIMEOUT_SECONDS", timeout)
    rng = random.Random(3)
    made = []
    running = []
    log.start(0, "ends between pages")
    for second in range(1, 41):
        made.append(f"call {second}")
        if second % 7:
            log.start(second, made[-1])
            running.append(made[-1])
        else:
            log.refuse(second, made[-1])
        while running and (second == 40 or rng.random() < 0.4):
            log.finish(second, running.pop(rng.randrange(len(running))))
        if second == 30:
            rollups.roll_up_new_events()
    page = api.get("/calls/?limit=3").json()
    seen = page["results"]
    log.finish(50, "ends between pages")
    log.call(51, "made between pages")
    while page["next"]:
        page = api.get(page["next"]).json()
        seen += page["results"]
    assert list_trace_ids(seen) == [*made[::-1], "ends between pages"]
    assert list_trace_ids(iter_results(api, {"before": seen[9]["seq"]})) == list_trace_ids(seen[10:])


def test_the_console_pages_calls_and_sessions_in_the_same_order(log, monkeypatch):
    monkeypatch.setattr("mcpcenter.console.admins.audit_log.CallAdmin.list_per_page", 2)
    monkeypatch.setattr("mcpcenter.console.admins.audit_log.MAX_TIMELINE_CALLS", 2)
    monkeypatch.setattr(session_timeline, "MAX_TIMELINE_CALLS", 2)
    for second, label in enumerate("abcde"):
        log.start(second, label)
    for label in "edcba":
        log.finish(9, label)
    rollups.roll_up_new_events()
    session = f"/mcpcenter/session/{Session.objects.get().pk}/change/"
    for path, button, order in (("/mcpcenter/call/", "Older calls", "edcba"), (session, "Later calls", "abcde")):
        queries = [""]
        seen = []
        while queries:
            page = make_browser("admin").get(path + html.unescape(queries[0]))
            seen += [call.trace_id for call in page.context["events"]]
            queries = re.findall(rf'href="([^"]*)">{button}', page.text)
        assert seen == list(order)


def test_a_call_keeps_its_time_when_its_start_is_archived(log, api):
    log.start(-9, "crashed")
    log.start(-7, "slow")
    first_kept = log.call(1, "quick") - 1
    log.finish(5, "slow")
    log.close_after_crash(90_000, "crashed")
    assert retention.archive_before(datetime.now().astimezone(), below_seq=first_kept)
    calls = list(iter_results(api, {"until": time_at(0).isoformat()}))
    times = [(call["trace_id"], datetime.fromisoformat(call["started_at"])) for call in calls]
    assert times == [("slow", time_at(-7)), ("crashed", time_at(-9))]
    assert list(find_integrity_problems()) == []


def test_a_call_closed_after_a_crash_stays_in_the_session_that_made_it(log):
    log.call(0, "before")
    log.start(1, "crashed")
    log.call(7200, "after the restart")
    crashed = log.close_after_crash(7205, "crashed")
    log.call(7210, "later")
    rollups.roll_up_new_events()
    newer, older = make_browser("admin").get("/mcpcenter/session/").context["cl"].result_list
    assert list_shown_trace_ids(f"/mcpcenter/session/{older.pk}/change/") == ["before", "crashed"]
    assert list_shown_trace_ids(f"/mcpcenter/session/{newer.pk}/change/") == ["after the restart", "later"]
    assert make_browser("admin").get(f"/mcpcenter/call/{crashed}/change/").context["session"] == older


def test_counted_repeats_stand_with_the_refusal_that_they_repeat(log, api):
    log.refuse(-7, "refused")
    for second in range(1, 5):
        log.call(second, "allowed")
    log.refuse(20, "refused", repeats=3)
    log.call(21, "allowed")
    rollups.roll_up_new_events()
    page = api.get("/calls/?limit=6").json()
    assert [call.get("repeats") for call in page["results"]] == [None] * 5 + [3]
    assert [call.get("repeats") for call in api.get(page["next"]).json()["results"]] == [None]
    assert [call.get("repeats") for call in iter_results(api, {"until": time_at(0).isoformat()})] == [3, None]
    assert (
        list_shown_trace_ids(f"/mcpcenter/session/{Session.objects.get().pk}/change/")
        == ["refused"] * 2 + ["allowed"] * 5
    )


def test_an_approved_call_has_a_line_for_when_it_was_asked_and_one_for_when_it_ran(log, api):
    log.append(-60, "call.held", "refund", outcome="held", ticket="t")
    log.call(-30, "meanwhile")
    log.start(-7, "refund", ticket="t")
    log.call(1, "after")
    log.finish(5, "refund")
    calls = iter_results(api, {"until": time_at(0).isoformat()})
    assert [(call["trace_id"], call["outcome"]) for call in calls] == [
        ("refund", "ok"),
        ("meanwhile", "ok"),
        ("refund", "held"),
    ]


def test_the_tool_filter_takes_either_name_and_several_also_of_a_deleted_server(log, api):
    log.call(0, "salaries", tool="getSalaries", name="shop_get_salaries")
    log.call(1, "resource", tool="file:///a,b")
    log.call(2, "only mentions it", arguments={"name": "shop_get_salaries"})
    log.call(3, "note", tool="add_note")
    assert not Server.objects.exists()
    for _pass in ("before the index", "with the index"):
        for names, wanted in {
            "shop_get_salaries": ["salaries"],
            "getSalaries": ["salaries"],
            "add_note, shop_get_salaries": ["note", "salaries"],
            "shop_add_note，getSalaries": ["note", "salaries"],
            "file:///a,b": ["resource"],
            ",": [],
        }.items():
            assert list_trace_ids(iter_results(api, {"tool": names})) == wanted, names
        rollups.roll_up_new_events()
