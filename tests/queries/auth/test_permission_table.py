"""These tests check that the permission table is complete, and that a gap in it is an error and not a default."""

import pytest
from django.apps import apps
from django.utils.functional import SimpleLazyObject

from mcpcenter.console.admin_registry import site
from mcpcenter.models import AuditedModel, Lease, Server, User
from mcpcenter.queries.auth.actor import COMMAND_ACTOR, Actor, Interface
from mcpcenter.queries.auth.permissions import PERMISSIONS, UndefinedPermissionError, Verb, has_permission
from mcpcenter.queries.auth.visibility import MEMBER_VISIBILITY


@pytest.mark.parametrize(
    ("verb", "model"), [("chnage", Server), ("change", Server), (Verb.REVOKE, Server), (Verb.LIST, Lease)]
)
def test_asking_for_an_undefined_permission_is_an_error_even_for_an_administrator(verb, model):
    with pytest.raises(UndefinedPermissionError, match=model.__name__):
        has_permission(COMMAND_ACTOR, verb, model)


def test_every_table_that_is_audited_or_shown_says_who_may_add_change_and_delete():
    audited = {model for model in apps.get_models() if issubclass(model, AuditedModel)}
    inlines = {inline.model for admin in site._registry.values() for inline in admin.inlines}
    for model in {*audited, *site._registry, *inlines, *MEMBER_VISIBILITY}:
        assert {Verb.ADD, Verb.CHANGE, Verb.DELETE} <= PERMISSIONS.get(model, {}).keys(), model


def test_every_verb_but_list_is_defined_for_some_table():
    defined = {verb for rules in PERMISSIONS.values() for verb in rules}
    assert defined == set(Verb) - {Verb.LIST}


def test_a_member_signed_in_by_cookie_may_explain_only_their_own_calls():
    request_user = SimpleLazyObject(lambda: User(pk=1, username="dev"))
    actor = Actor(Interface.API, request_user)
    assert has_permission(actor, Verb.EXPLAIN, request_user)
    assert not has_permission(actor, Verb.EXPLAIN, User(pk=2, username="ops"))
