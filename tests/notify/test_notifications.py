"""Channels hear of requests, verdicts, alerts and checkpoints once each, and never of arguments or secrets."""

import base64
import hmac
import json
from datetime import timedelta
from email import message_from_bytes

import pytest
from aiosmtpd.controller import Controller
from django.utils.timezone import now

from audit.models import Event, Head
from bench.ports import free_port
from mcpcenter.actions.audit_log import rollups, verification_and_retention
from mcpcenter.models import Approval, Delivery, Usage
from mcpcenter.notify import alerts, approval_notices, outbox_and_retries
from mcpcenter.policyfile.export import export_policy
from mcpcenter.policyfile.yaml_nodes import PolicyError
from tests.support.center import apply_policy, make_browser, wait_for_event
from tests.support.chat_services import SECRET, TOKEN, WEBHOOK_URLS, build_chat_policy
from tests.support.hosts import get_ticket
from tests.support.waiting import wait_until

CHAT_IDS = {"feishu": "ou_2", "dingtalk": "13800000002", "wecom": "wx2", "slack": "U2"}


def build_webhook_policy(chats, **more):
    return {"channels": {"hook": {"kind": "webhook", "url": f"{chats.url}/hook", "key": SECRET} | more}}


def hold_refund(center, user="ops1"):
    """Make a call that needs approval, and return its ticket."""
    return get_ticket(center.host(user).call("shop_refund", order="PRIVATE", amount=1))


def queue_and_send():
    approval_notices.queue_approval_notifications()
    for channel_id in outbox_and_retries.list_channel_ids_with_due_deliveries():
        outbox_and_retries.send_due_deliveries(channel_id)


@pytest.mark.parametrize(
    ("kind", "mention"),
    [
        ("feishu", '<at user_id=\\"ou_2\\">'),
        ("dingtalk", '"atMobiles": ["13800000002"]'),
        ("wecom", "<@wx2>"),
        ("slack", "<@U2>"),
        ("teams", "AdaptiveCard"),
    ],
)
def test_a_chat_gets_a_link_and_a_mention_and_no_arguments(center, chats, kind, mention):
    center.apply(build_chat_policy(chats, kind) | {"users": {"ops2": {"chat_ids": CHAT_IDS}}})
    ticket = hold_refund(center)
    queue_and_send()
    assert list(Delivery.objects.values_list("state", "problem")) == [("sent", "")]
    [sent] = map(json.dumps, chats.bodies())
    assert f"{center.url}/approvals/{ticket}/" in sent
    assert mention in sent
    assert "PRIVATE" not in sent


def test_a_name_cannot_mention_everyone(center, chats):
    center.apply(
        build_chat_policy(chats, "wecom") | {"users": {"@all": {"grants": [{"server": "shop", "up_to": "high"}]}}}
    )
    hold_refund(center, "@all")
    queue_and_send()
    assert "＠all asks to call shop_refund" in chats.bodies()[0]["text"]["content"]


def test_a_webhook_hears_of_the_request_a_reminder_and_the_verdict_once_each(center, chats):
    center.apply(build_webhook_policy(chats))
    ticket = hold_refund(center)
    for step in (
        lambda: None,
        lambda: Approval.objects.update(created_at=now() - timedelta(minutes=31)),
        lambda: center.approve(ticket, "ops2"),
    ):
        step()
        queue_and_send()
        queue_and_send()
    approvers = ["ops2", "ops3"]
    notifications = [(body["type"], body["to"]) for body in chats.bodies()]
    assert notifications == [("request", approvers), ("reminder", approvers), ("verdict", ["ops1"])]
    headers, raw = chats.received[0]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + raw
    assert base64.b64decode(headers["webhook-signature"][3:]) == hmac.digest(SECRET.encode(), signed, "sha256")


def test_e_mail_goes_to_the_approvers(center):
    class Inbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(envelope)
            return "250 OK"

    inbox = Inbox()
    smtp = Controller(inbox, hostname="127.0.0.1", port=free_port())
    smtp.start()
    channel = {"kind": "email", "url": f"mailto://127.0.0.1:{smtp.port}?from=center@example.com"}
    center.apply({"channels": {"mail": channel}, "users": {"ops2": {"email": "ops2@example.com"}}})
    ticket = hold_refund(center)
    queue_and_send()
    smtp.stop()
    assert [envelope.rcpt_tos for envelope in inbox] == [["ops2@example.com"]]
    parts = [part.get_payload(decode=True) or b"" for part in message_from_bytes(inbox[0].content).walk()]
    assert f"/approvals/{ticket}/".encode() in b"".join(parts)


def test_a_failed_delivery_is_tried_again_until_it_is_sent_or_no_longer_needed(center, chats):
    center.apply(build_webhook_policy(chats))
    hold_refund(center)
    second = hold_refund(center, "ops2")
    chats.is_up = False
    queue_and_send()
    queue_and_send()
    assert list(Delivery.objects.values_list("attempts", "problem")) == [(1, "HTTP 503")] * 2
    center.api("ops2").post(f"/approvals/{second}/withdraw/").raise_for_status()
    chats.is_up = True
    Delivery.objects.update(due_at=now())
    queue_and_send()
    assert [row["state"] for row in center.api("auditor").get("/deliveries/").json()["results"]] == ["dropped", "sent"]


def test_a_channel_for_other_roles_hears_nothing(center, chats):
    center.apply(build_webhook_policy(chats, roles=["developer"]))
    hold_refund(center)
    queue_and_send()
    assert (Approval.objects.get().told, chats.received) == (Approval.Told.REQUEST, [])


def test_the_test_button_reports_a_refusal_that_comes_with_status_200(center, chats):
    center.apply(build_chat_policy(chats, "dingtalk", key="SECwrong"))
    assert center.api("admin").post("/channels/ops/test/").json()["state"] == "failed"
    center.apply(build_chat_policy(chats, "dingtalk"))
    delivery = Delivery.objects.get()
    page = make_browser("admin").post(f"/mcpcenter/channel/{delivery.channel_id}/test/", follow=True)
    assert "The test message was sent" in page.text
    assert "310000" in delivery.problem


def test_a_channel_s_address_is_a_secret(center, chats):
    center.apply(build_chat_policy(chats, "dingtalk"))
    shown = (
        export_policy()
        + center.api("admin").get("/channels/").text
        + "".join(Event.objects.values_list("body", flat=True))
    )
    assert TOKEN not in shown and SECRET not in shown
    assert (
        apply_policy(build_chat_policy(chats, "dingtalk")).changes
        == apply_policy(export_policy(), prune=True).changes
        == []
    )
    with pytest.raises(PolicyError, match=r"must look like https://open\.feishu"):
        apply_policy(build_chat_policy(chats, "feishu", url=WEBHOOK_URLS["wecom"]))


def test_serve_sends_by_itself(installed, shop, chats):
    installed.apply(shop.policy() | build_webhook_policy(chats))
    installed.serve(worker=True)
    ticket = hold_refund(installed)
    assert wait_until(chats.bodies)[0]["approval"]["id"] == ticket


def test_an_alert_is_sent_once_when_it_starts_and_once_when_it_ends(center, shop, chats):
    center.apply(
        shop.policy(p95_limit_ms=0) | build_webhook_policy(chats) | {"limits": [{"result_tokens": 10, "tool": "echo"}]}
    )
    host = center.host("dev")
    for _ in range(20):
        host.call("shop_get_reply", result={"content": [], "isError": True})
    for _ in range(105):
        host.call("shop_echo", text="a" * 100)
    center.flush_refusal_counts()
    wait_until(lambda: "repeats" in wait_for_event("call.refused") and Usage.objects.exists())
    shop.served.stop()
    center.rediscover()
    Event.objects.filter(seq=1).update(actor="someone")
    verification_and_retention.verify_log()
    rollups.roll_up_new_events()
    for _ in range(2):
        alerts.update_alerts()
    queue_and_send()
    started = sorted(body["condition"] for body in chats.bodies())
    assert started == ["budget", "down", "failing", "refusals", "slow", "tampering"]
    assert (
        'mcpcenter_alert{about="shop",condition="down"}'
        in center.http(center.token("auditor", api=True)).get("/metrics").text
    )
    shop.served.start()
    center.rediscover()
    alerts.update_alerts()
    queue_and_send()
    assert [body["text"] for body in chats.bodies()[6:]] == ["[MCP Center] No longer so: shop does not answer"]


def test_a_checkpoint_at_a_webhook_shows_a_cut_end(center, chats, settings, tmp_path):
    center.apply(build_webhook_policy(chats, checkpoints=True))
    center.stop()
    alerts.queue_checkpoint()
    queue_and_send()
    (tmp_path / "kept").write_bytes(chats.received[0][1] + b"\n")
    Event.objects.filter(seq__gt=5).delete()
    Head.objects.update(seq=5, hash=Event.objects.get(seq=5).hash)
    settings.CHECKPOINT_FILE.unlink()
    assert not verification_and_retention.verify_log().fault
    assert "was cut" in verification_and_retention.verify_log(more_checkpoints=[tmp_path / "kept"]).fault
