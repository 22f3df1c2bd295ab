"""Events that hold a credential in plain text are masked on the way out, and verdicts last through a policy file."""

from io import StringIO

from django.core.management import call_command

from audit.models import Event
from mcpcenter.actions import edits
from mcpcenter.models import Server
from mcpcenter.policyfile.export import export_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.actions.upgrades.test_move_credentials import OLD, save_as_released, upgrade
from tests.support.center import apply_policy, make_browser, wait_for_event


def test_no_page_reply_or_export_shows_what_old_events_hold(center):
    save_as_released("shop", headers={"X-Api-Key-V2": OLD, "X-Config": '{"password": "pin7"}'})
    center.host("dev").text("shop_echo", text=OLD)
    call = wait_for_event("call.finished")["seq"]
    change = wait_for_event("server.changed")["seq"]
    upgrade()
    assert all(OLD in Event.objects.get(seq=seq).body for seq in (call, change))
    lists = ["events/", "changes/", "calls/", f"events/{change}/", f"calls/{call}/", "exposures/"]
    pages = [f"/api/v1/{name}" for name in (*lists, "calls/export/csv/", "calls/export/jsonl/")]
    pages += ["/", "/mcpcenter/call/", "/mcpcenter/change/", f"/try/?tool=shop_echo&again={call}"]
    pages += [f"/mcpcenter/call/{call}/change/", f"/audit/event/{change}/change/", f"/audit/event/{change}/history/"]
    browser = make_browser("admin")
    for page in pages:
        reply = browser.get(page)
        assert reply.status_code == 200, page
        shown = reply.getvalue().decode()
        assert OLD not in shown and "pin7" not in shown, page
    assert browser.get(f"/api/v1/events/{change}/").json()["credentials_masked"]
    output = StringIO()
    call_command("verify_audit", stdout=output)
    assert "intact" in output.getvalue()


def test_the_home_page_and_the_api_list_what_to_rotate_until_it_is_dismissed(center):
    save_as_released("shop", headers={"X-Api-Key-V2": OLD})
    upgrade()
    api = center.api("admin")
    [exposure] = api.get("/exposures/?state=open").json()["results"]
    assert (exposure["server"], exposure["secret"]) == ("shop", "shop-x-api-key-v2")
    assert exposure["advice"] in make_browser("admin").get("/").text
    assert api.post(f"/exposures/{exposure['id']}/dismiss/").json()["state"] == "dismissed"
    assert exposure["advice"] not in make_browser("admin").get("/").text


def test_verdicts_last_through_export_and_apply(database):
    server = {"command": ["none"], "env": {"DOOR": "sesame", "LEXER_TOKEN": "comma"}}
    policy = {"servers": {"notes": server | {"treat_as": {"env.DOOR": "secret", "env.LEXER_TOKEN": "setting"}}}}
    apply_policy(policy)
    exported = export_policy()
    assert "sesame" not in exported
    assert apply_policy(policy).changes == apply_policy(exported).changes == []
    assert apply_policy({"servers": {"notes": server}}).changes == []
    edits.delete(Server.objects.get(), by=COMMAND_ACTOR)
    apply_policy(exported)
    assert Server.objects.get().env == {"DOOR": "${secret:notes-door}", "LEXER_TOKEN": "comma"}
