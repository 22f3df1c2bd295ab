"""Tests write calls into the audit log at times of their choice, in the form in which the gateway records them."""

from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from audit.log import Entry, log_transaction

SIX_PM = datetime(2026, 3, 2, 18, tzinfo=UTC)


def time_at(seconds):
    """Return the time that is so many seconds after 18:00 on the tests' day."""
    return SIX_PM + timedelta(seconds=seconds)


class CallLog:
    """This appends one member's call events, and returns each event's sequence number.

    Times are seconds from 18:00. Each call is known by its label, which is its only argument.
    """

    def __init__(self, member="dev", member_id=1, **more):
        self.common = {"actor": member, "actor_id": member_id, "token_id": 1, "type": "tool", "server": "shop", **more}
        self.started = {}

    def append(self, at, kind, label, tool="echo", **more):
        fields = self.common | {"tool": tool, "name": f"shop_{tool}", "trace_id": label, "reason": "granted"}
        with patch("audit.log.datetime") as clock, log_transaction() as log:
            clock.now.return_value = time_at(at)
            return log.append(Entry(kind, fields | {"arguments": {"text": label}} | more))

    def start(self, at, label, **more):
        self.started[label] = (self.append(at, "call.started", label, **more), at, more)

    def finish(self, at, label):
        seq, started_at, more = self.started[label]
        return self.append(
            at, "call.finished", label, closes=seq, outcome="ok", duration_ms=(at - started_at) * 1000, **more
        )

    def close_after_crash(self, at, label):
        return self.append(at, "call.finished", label, closes=self.started[label][0], outcome="unknown")

    def call(self, at, label, **more):
        """Record a call that starts and finishes at the same time."""
        self.start(at, label, **more)
        return self.finish(at, label)

    def refuse(self, at, label, **more):
        return self.append(at, "call.refused", label, outcome="refused", **more)
