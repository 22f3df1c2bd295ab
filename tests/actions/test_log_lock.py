"""An action that records nothing does not lock the audit log, and what it read beforehand is never out of date."""

from itertools import count

import pytest
from django.core.exceptions import PermissionDenied

from audit.log import log_transaction
from mcpcenter.actions.credentials.server_accounts import disconnect_account
from mcpcenter.actions.operations.setup_and_upgrade import prepare_installation
from mcpcenter.actions.people import sign_in_links, tokens, users
from mcpcenter.actions.read_before_lock import read_ahead
from mcpcenter.actions.servers import discovered_tools
from mcpcenter.models import Server, Token, Tool, User
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from tests.support.center import apply_policy
from tests.support.log_lock import record_log_locks


@pytest.fixture(autouse=True)
def policy(database):
    apply_policy({"users": {"ann": {}}, "servers": {"files": {"command": "files", "local": True}}})


def build_catalog(*names):
    return {(ToolKind.TOOL, name): {"name": name, "inputSchema": {"type": "object"}} for name in names}


def test_a_command_starts_without_the_lock():
    with record_log_locks() as locks:
        prepare_installation()
    assert not locks


def test_proposing_tools_locks_only_if_one_is_added(monkeypatch):
    monkeypatch.setattr(discovered_tools, "MAX_PROPOSED_TOOLS", 2)
    server = Server.objects.get()
    with record_log_locks() as locks:
        discovered_tools.propose_tools(server, build_catalog("a", "b", "c"), by=COMMAND_ACTOR)
    assert locks
    with record_log_locks() as locks:
        discovered_tools.propose_tools(server, build_catalog("a"), by=COMMAND_ACTOR)
        discovered_tools.propose_tools(server, build_catalog("a", "b", "c"), by=COMMAND_ACTOR)
    assert not locks
    assert sorted(Tool.objects.values_list("name", flat=True)) == ["a", "b"]


def test_removing_what_is_not_there_takes_no_lock():
    ann = User.objects.get()
    token = Token(member=ann, name="old")
    tokens.issue_token(token, by=COMMAND_ACTOR)
    tokens.revoke_token(token, by=COMMAND_ACTOR)
    with record_log_locks() as locks:
        tokens.revoke_unchecked(token, by=COMMAND_ACTOR)
        users.remove_totp(ann, by=COMMAND_ACTOR)
        disconnect_account(Server.objects.get(), by=Actor(Interface.CONSOLE, ann))
    assert not locks


def test_a_bad_sign_in_link_takes_no_lock():
    with record_log_locks() as locks, pytest.raises(PermissionDenied):
        sign_in_links.redeem_link("unknown", password=None, by=Actor(Interface.SIGNIN))
    assert not locks


def test_what_was_read_ahead_is_read_again_only_after_a_policy_change():
    get_first = read_ahead(count().__next__)
    get_second = read_ahead(count().__next__)
    with log_transaction():
        assert get_first() == 0
        apply_policy({"users": {"bob": {}}})
        assert get_first() == 1
    assert get_second() == 1
