"""A channel's proxy carries that channel's requests, and no others."""

import os

import pytest

from tests.support.center import apply_policy, make_browser
from tests.support.chat_services import WEBHOOK_URLS, ChatServices, build_chat_policy

pytestmark = pytest.mark.usefixtures("database")
ADMIN = {"users": {"admin": {"admin": True}}}


def read_proxy_variables():
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


def send_test_message():
    delivery = make_browser("admin").post("/api/v1/channels/ops/test/").json()
    assert (delivery["state"], delivery["problem"]) == ("sent", "")


@pytest.mark.parametrize("kind", WEBHOOK_URLS)
def test_a_chat_is_reached_through_its_proxy_and_the_process_gets_none(chats, kind, monkeypatch):
    variables_while_sending = []

    class Requests(list):
        def append(self, request):
            variables_while_sending.append(read_proxy_variables())

    chats.received = Requests()
    monkeypatch.setenv("no_proxy", "*")
    variables_before = read_proxy_variables()
    apply_policy(ADMIN | build_chat_policy(chats, kind))
    send_test_message()
    assert variables_while_sending == [variables_before]


def test_only_a_channel_without_a_proxy_uses_the_one_in_the_environment(chats, monkeypatch):
    with ChatServices() as default_proxy:
        default_proxy.tls = chats.tls
        for name in read_proxy_variables():
            monkeypatch.delenv(name)
        monkeypatch.setenv("https_proxy", default_proxy.url)
        try:
            apply_policy(ADMIN | build_chat_policy(chats, "wecom"))
            send_test_message()
            assert (len(chats.received), len(default_proxy.received)) == (1, 0)
            apply_policy(build_chat_policy(chats, "wecom", proxy=""))
            send_test_message()
            assert (len(chats.received), len(default_proxy.received)) == (1, 1)
        finally:
            default_proxy.shutdown()
