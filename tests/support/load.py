"""Callers who keep calling, and what must hold of their calls whatever happened meanwhile."""

import threading
from collections import Counter
from uuid import uuid4

import httpx2

from tests.support.hosts import INITIALIZE, SESSION_VERSION, build_stateless_request
from tests.support.waiting import wait_until


class Load:
    """Half of the callers are in each era. None sends a call twice."""

    def __init__(self, center, tokens, tool="shop_echo", pause=0.01):
        self.succeeded, self.failures, self._done = 0, [], threading.Event()
        self._tool, self._pause = tool, pause
        self._callers = [
            threading.Thread(target=self._call_on, args=[center.http(token), number % 2])
            for number, token in enumerate(tokens)
        ]

    def _call_on(self, http, has_session):
        session = None
        while not self._done.wait(self._pause):
            params = {"name": self._tool, "arguments": {"text": (text := uuid4().hex)}}
            body, headers = build_stateless_request("tools/call", params)
            try:
                if has_session:
                    session = session or http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
                    body, headers = (
                        body | {"params": params},
                        {"Mcp-Session-Id": session, "MCP-Protocol-Version": SESSION_VERSION},
                    )
                reply = http.post("/mcp", json=body, headers=headers)
                if text in reply.text:
                    self.succeeded += 1
                else:
                    self.failures.append(reply.text)
            except (httpx2.TransportError, KeyError) as error:
                self.failures.append(repr(error))

    def wait_for_successes(self, calls=20):
        before = self.succeeded
        wait_until(lambda: self.succeeded >= before + calls, 40)

    def __enter__(self):
        for caller in self._callers:
            caller.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        for caller in self._callers:
            caller.join()


def fetch_events(api, kind):
    pages = [api.get("/events/", params={"kind": kind, "limit": 1000}).json()]
    while pages[-1]["next"]:
        pages.append(api.get("/events/?" + pages[-1]["next"].partition("?")[2]).json())
    return [row for page in pages for row in page["results"]]


def assert_calls_recorded_once(installed, shop, api):
    """Every call that ran was recorded, ran once and was closed once. Returns the closing events."""
    started = fetch_events(api, "call.started")
    wait_until(lambda: len(fetch_events(api, "call.finished")) >= len(started))
    finished, ran = fetch_events(api, "call.finished"), Counter(call["arguments"]["text"] for call in shop.calls)
    assert set(ran.values()) == {1}
    assert set(ran) <= {row["arguments"]["text"] for row in started}
    assert sorted(row["closes"] for row in finished) == sorted(row["seq"] for row in started)
    assert "intact" in installed.output("verify_audit")
    return finished
