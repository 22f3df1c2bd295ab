"""Checks that a home belongs to a member, whichever of their tokens is used."""

from django.conf import settings

from mcpcenter.actions.people import tokens
from mcpcenter.models import Token
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.servers.misbehaving import MISBEHAVING_SERVER
from tests.support.center import list_events
from tests.support.own_credentials import store_own_key
from tests.support.waiting import wait_until


def test_a_members_files_outlast_their_token_and_reach_nobody_else(center):
    center.add("notes", command=MISBEHAVING_SERVER)
    paths = ["/run/server/home/file", "/run/server/cache/file"]
    old = center.host("dev")
    for path in paths:
        old.text("notes_write", path=path)
    tokens.revoke_token(Token.objects.get(), by=COMMAND_ACTOR)
    renewed = center.host("dev")
    other = center.host("ops1")
    assert [renewed.text("notes_read", path=path) for path in paths] == ["written", "written"]
    assert all(other.call("notes_read", path=path).is_error for path in paths)


def test_a_slow_call_holds_up_the_members_other_tokens_only_for_a_while(center, monkeypatch):
    monkeypatch.setattr("mcpcenter.upstream.homes.one_call_at_a_time.MAX_TURN_SECONDS", 0.2)
    center.add("notes", command=MISBEHAVING_SERVER)
    first = center.host("dev")
    second = center.host("dev")
    first.text("notes_recall")
    waiting = first.start("notes_wait_for", path="go")
    wait_until(lambda: len(list_events("call.started")) == 2)
    second.text("notes_write", path="go")
    assert not waiting.result().is_error


def test_discovery_keeps_no_files_when_it_runs_with_a_members_own_credential(center):
    leaves_its_token = [
        "/bin/sh",
        "-c",
        'test -e login && exit 1; echo "$TOKEN" > login; exec "$@"',
        "sh",
        *MISBEHAVING_SERVER,
    ]
    server = {
        "command": leaves_its_token,
        "env": {"TOKEN": "${secret:key}"},
        "auth": "personal",
        "owner": "owner",
        "sandbox": False,
    }
    center.apply({"servers": {"notes": server}})
    store_own_key("owner", "Very-secret-1")
    assert not center.rediscover("notes").is_down
    assert not list(settings.DATA_DIR.glob("homes/**/login"))
