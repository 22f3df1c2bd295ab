"""The upgrade orders the calls that release 0.1 indexed by when they were made."""

from datetime import UTC, datetime

from audit import bloom
from tests.support.released_samples import unpack_released_sample

# In the sample, `echo` was made at event 39 and ended at 41, and `refund` was held in between.
STARTED = 39
HELD = 40
FINISHED = 41
SESSION = """
from mcpcenter.models import Session
from mcpcenter.queries.audit_log.session_timeline import load_timeline
session = Session.objects.get()
print(session.began, *(call.tool for call in load_timeline(session, 0)))
"""


def test_calls_that_the_release_had_indexed_go_by_when_they_were_made(installed):
    with unpack_released_sample(installed) as database:
        stored = database.execute("SELECT seq, at FROM audit_event")
        at = {seq: datetime.fromisoformat(text).replace(tzinfo=UTC) for seq, text in stored}
        for first, last, tool in ((1, HELD, "refund"), (FINISHED, FINISHED, "echo")):
            database.execute(
                "INSERT INTO mcpcenter_block (first, last, earliest, latest, hash, bits) VALUES (?, ?, ?, ?, '', ?)",
                (
                    first,
                    last,
                    at[last].timestamp(),
                    at[last].timestamp(),
                    bloom.build_filter([f"tool={tool}", *"abcdef"]),
                ),
            )
        database.execute(
            "INSERT INTO mcpcenter_session (id, key, actor, actor_id, token_id, host, began, ended, last, calls, "
            "tokens, scopes) VALUES (?, '3 1 None', 'ops1', 3, 1, '', ?, ?, ?, 2, 0, '[]')",
            (HELD, at[HELD].timestamp(), at[FINISHED].timestamp(), FINISHED),
        )
        database.executemany("INSERT INTO mcpcenter_progress VALUES (?, 41)", [("search",), ("figures",)])
    installed.serve()
    api = installed.api("admin")

    def list_called_tools(**query):
        return [call["tool"] for call in api.get("/calls/", params=query).json()["results"]]

    assert list_called_tools() == ["refund", "echo"]
    assert list_called_tools(until=at[HELD].isoformat()) == list_called_tools(tool="shop_echo") == ["echo"]
    assert installed.output("shell", "-v0", "-c", SESSION).split() == [str(at[STARTED].timestamp()), "echo", "refund"]
    assert "intact" in installed.output("verify_audit")
