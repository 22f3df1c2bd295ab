"""A kind of channel is one module, from which its validation, its form fields, its mentions and its sending come."""

import json
import os
import subprocess
import sys

import pytest

from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.support.center import apply_policy
from tests.support.programs import ROOT

NEW_KIND = """
from mcpcenter.channels.base import ChannelKind, KeyUse

sent = []
KIND = ChannelKind(
    label="Pager",
    menu_position=99,
    url_format="pager://…",
    mention_format="[{id}]",
    key_use=KeyUse.OPTIONAL,
    accepts_proxy=False,
    send=lambda destination, message: sent.append([destination.url, destination.key, message.text]),
)
"""
POLICY = """
users: {ann: {chat_ids: {pager: a1}}}
channels: {oncall: {kind: pager, url: "pager://team", key: the-key}}
"""
USE_NEW_KIND = """
import io, json, sys
from mcpcenter.channels import kinds
kinds.__path__.append(sys.argv[1])

import django
django.setup()
imported_at_start = sorted({"apprise", "aiohttp"} & set(sys.modules))

from django.core.exceptions import ValidationError
from django.core.management import call_command
from mcpcenter.channels.kinds import pager
from mcpcenter.console.admins.channels import ChannelAdmin
from mcpcenter.models import Channel, Delivery
from mcpcenter.notify import outbox_and_retries

call_command("makemigrations", "--check", "--dry-run", verbosity=0)
call_command("apply", f"{sys.argv[1]}/policy.yaml", stdout=io.StringIO())
alert = {"condition": "credential", "about": "shop ann", "state": "started"}
Delivery.objects.create(channel=Channel.objects.get(), occasion="alert", data=alert)
for delivery in Delivery.objects.all():
    outbox_and_retries.attempt_delivery(delivery)
try:
    Channel(name="wrong", kind="pager", url="http://team").full_clean()
except ValidationError as error:
    errors = error.message_dict
print(json.dumps([imported_at_start, ChannelAdmin.conditional_fields, errors, pager.sent]))
"""


def test_one_new_module_adds_a_kind_without_a_migration(installed, tmp_path):
    folder = tmp_path / "kinds"
    folder.mkdir()
    (folder / "pager.py").write_text(NEW_KIND, encoding="utf-8")
    (folder / "policy.yaml").write_text(POLICY)
    env = os.environ | installed.env | {"DJANGO_SETTINGS_MODULE": "mcpcenter.settings"}
    output = subprocess.check_output([sys.executable, "-c", USE_NEW_KIND, folder], env=env, cwd=ROOT, text=True)
    slow_imports, conditions, errors, [[url, key, text]] = json.loads(output.splitlines()[-1])
    assert slow_imports == []
    assert conditions == {
        "key": "kind == 'dingtalk' || kind == 'webhook' || kind == 'pager'",
        "proxy": "!(kind == 'email' || kind == 'pager')",
        "checkpoints": "kind == 'webhook'",
    }
    assert errors == {"url": ["It must look like pager://…"]}
    assert (url, key) == ("pager://team", "the-key")
    assert text.endswith(" [a1]")


@pytest.mark.parametrize(
    ("channel", "error"),
    [
        ({"kind": "webhook", "url": "http://127.0.0.1/hook"}, "needs a key"),
        ({"kind": "teams", "url": "https://127.0.0.1/workflows/1", "key": "k"}, "is not signed"),
        ({"kind": "teams", "url": "https://127.0.0.1/workflows/1", "checkpoints": True}, "takes checkpoints"),
        ({"kind": "email", "url": "mailto://127.0.0.1", "proxy": "http://127.0.0.1:3128"}, "cannot carry e-mail"),
        ({"kind": "pigeon", "url": "http://127.0.0.1/hook"}, "pigeon"),
    ],
)
def test_a_channel_has_only_the_options_of_its_kind(database, channel, error):
    with pytest.raises(PolicyError, match=error):
        apply_policy({"channels": {"ops": channel}})
