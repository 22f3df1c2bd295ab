"""Tests keep a center under load while something goes wrong, and then check the record of the calls."""

import threading
from collections import Counter
from uuid import uuid4

import httpx2

from tests.support.hosts import INITIALIZE, SESSION_VERSION, build_stateless_request
from tests.support.waiting import wait_until


class Load:
    """This keeps calling a tool from one thread for each token.

    Half of the callers use each protocol version. None sends a call twice.
    """

    def __init__(self, center, tokens, tool="shop_echo", pause=0.01):
        self.succeeded = 0
        self.failures = []
        self._done = threading.Event()
        self._tool = tool
        self._pause = pause
        self._callers = [
            threading.Thread(target=self._keep_calling, args=[center.http(token), number % 2])
            for number, token in enumerate(tokens)
        ]

    def _keep_calling(self, http, has_session):
        session = None
        while not self._done.wait(self._pause):
            text = uuid4().hex
            params = {"name": self._tool, "arguments": {"text": text}}
            body, headers = build_stateless_request("tools/call", params)
            try:
                if has_session:
                    session = session or http.post("/mcp", json=INITIALIZE).headers["Mcp-Session-Id"]
                    body["params"] = params
                    headers = {"Mcp-Session-Id": session, "MCP-Protocol-Version": SESSION_VERSION}
                reply = http.post("/mcp", json=body, headers=headers)
                if text in reply.text:
                    self.succeeded += 1
                else:
                    self.failures.append(reply.text)
            except (httpx2.TransportError, KeyError) as error:
                self.failures.append(repr(error))

    def wait_for_successes(self, calls=20):
        """Wait until so many more calls have succeeded."""
        before = self.succeeded
        wait_until(lambda: self.succeeded >= before + calls, timeout=60)

    def __enter__(self):
        for caller in self._callers:
            caller.start()
        return self

    def __exit__(self, *error):
        self._done.set()
        for caller in self._callers:
            caller.join()


def fetch_events(api, kind):
    """Return all events of this kind through the API, newest first."""
    pages = [api.get("/events/", params={"kind": kind, "limit": 1000}).json()]
    while pages[-1]["next"]:
        pages.append(api.get("/events/?" + pages[-1]["next"].partition("?")[2]).json())
    return [row for page in pages for row in page["results"]]


def assert_calls_recorded_once(installed, shop, api):
    """Assert that every call that ran was recorded, ran once and was closed once. Return the closing events."""
    started = fetch_events(api, "call.started")
    wait_until(lambda: len(fetch_events(api, "call.finished")) >= len(started))
    finished = fetch_events(api, "call.finished")
    ran = Counter(call["arguments"]["text"] for call in shop.calls)
    assert set(ran.values()) == {1}
    assert set(ran) <= {row["arguments"]["text"] for row in started}
    assert sorted(row["closes"] for row in finished) == sorted(row["seq"] for row in started)
    assert "intact" in installed.output("verify_audit")
    return finished
