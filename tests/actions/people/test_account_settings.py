"""Linking by e-mail is set through the API, and a stop holds for changes that need no right."""

import pytest
from django.core.exceptions import PermissionDenied

from mcpcenter.actions.credentials.server_accounts import disconnect_account
from mcpcenter.actions.emergency_stop import set_stopped
from mcpcenter.models import Account, Server, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface


def test_linking_by_email_is_off_until_an_administrator_turns_it_on(center):
    api = center.api("admin")
    corp = {"name": "corp", "url": center.url, "client_id": "c", "client_secret": "s"}
    assert api.post("/providers/", json=corp).json()["link_by_email"] is False
    assert api.patch("/providers/corp/", json={"link_by_email": True}).json()["link_by_email"] is True


def test_a_change_that_needs_no_right_is_refused_if_its_actor_was_stopped_meanwhile(center):
    dev = Actor(Interface.CONSOLE, User.objects.get(username="dev"))
    Account.objects.create(server=Server.objects.get(), member=dev.user)
    set_stopped(User.objects.get(username="dev"), True, by=COMMAND_ACTOR)
    with pytest.raises(PermissionDenied, match="has stopped the account dev"):
        disconnect_account(Server.objects.get(), by=dev)
    assert Account.objects.count() == 1
