"""These tests show that one new module adds a kind of rule everywhere, and that the kinds fit together."""

import sys

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from ruamel.yaml import YAML

from mcpcenter.models import Rule, Server
from mcpcenter.policy.rules import kinds
from mcpcenter.policy.rules.registry import RULE_KINDS, collect_settings, discover_kinds, get_violation_message
from mcpcenter.policy.rules.violations import COMMON_MESSAGES
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.export import export_policy
from tests.support.center import make_browser
from tests.support.forms import read_form, submit_form
from tests.support.hosts import get_text

NEW_KIND = """
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import Violation

def build_check(length):
    return lambda text: Violation("too_long", str(length)) if len(text) > length else None

KIND = RuleKind(
    name="max_length",
    label="A short text",
    settings={"length": Setting(int, "Most characters")},
    build_check=build_check,
    messages={"too_long": '"%(argument)s" may have %(detail)s characters.'},
)
"""


@pytest.fixture
def new_kind(tmp_path, monkeypatch):
    """Add one module to the package of kinds, and discover the kinds again as a new process would."""
    (tmp_path / "max_length.py").write_text(NEW_KIND)
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    monkeypatch.setitem(RULE_KINDS, "max_length", discover_kinds()["max_length"])
    yield
    del sys.modules[f"{kinds.__name__}.max_length"]


def test_one_new_module_adds_a_kind_everywhere(new_kind, center, shop):
    call_command("makemigrations", "--check", "--dry-run", verbosity=0)

    rule = Rule(server=Server.objects.get(), tools=["echo"], argument="text", kind="max_length", settings={"size": 3})
    with pytest.raises(ValidationError, match="size: length"):
        rule.full_clean()

    written = {"tool": "echo", "argument": "text", "max_length": 3}
    center.apply(shop.policy(rules=[written]))
    host = center.host("dev")
    assert host.text("shop_echo", text="abc") == "abc"
    assert get_text(host.call("shop_echo", text="abcd")) == 'shop_echo was refused: "text" may have 3 characters.'

    browser = make_browser("admin")
    address = f"/mcpcenter/rule/{Rule.objects.get().pk}/change/"
    page = browser.get(address)
    assert "A short text" in page.text and "Most characters" in page.text
    form = read_form(page)
    assert form["length"] == "3"
    assert "may have 3 characters" in browser.post("/mcpcenter/rule/try/", form | {"tried": "abcd"}).text
    submit_form(browser, address, form | {"length": "4"})
    assert YAML().load(export_policy())["servers"]["shop"]["rules"] == [written | {"max_length": 4}]

    body = {"server": "shop", "tools": ["echo"], "argument": "text", "kind": "max_length", "settings": {"length": 9}}
    assert center.api("admin").post("/rules/", json=body).status_code == 201


@pytest.mark.parametrize("kind", RULE_KINDS.values(), ids=RULE_KINDS)
def test_the_names_of_a_kind_clash_with_no_others(kind):
    assert len(kind.name) <= Rule._meta.get_field("kind").max_length
    assert kind.name not in (*keys_and_defaults.RULE, "role")
    assert kind.settings.keys().isdisjoint(field.name for field in Rule._meta.get_fields())
    assert kind.settings == {name: collect_settings()[name] for name in kind.settings}
    assert kind.messages.keys().isdisjoint(COMMON_MESSAGES)
    assert kind.messages == {code: get_violation_message(code) for code in kind.messages}
