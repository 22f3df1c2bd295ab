"""An administrator writes a rule and explains a decision in a browser."""

from playwright.sync_api import expect

from mcpcenter.models import Rule
from tests.browser.steps import open_add_form, open_section, save
from tests.support.center import wait_for_event
from tests.support.hosts import get_refusal


def test_a_rule_is_tried_previewed_saved_and_explained(center, page_of):
    host = center.host("dev")
    host.text("shop_echo", text="/etc/hosts")
    wait_for_event("call.finished")
    page = page_of("admin")
    open_add_form(page, "Rules")
    page.select_option("[name=server]", label="shop")
    page.fill("[name=tools]", "echo")
    page.fill("[name=argument]", "text")
    page.select_option("[name=kind]", "path_within")
    expect(page.locator("[name=hosts]")).to_be_hidden()
    page.fill("[name=folders]", "/srv/repo")
    for value, verdict in (("/srv/repo-old", "must be a path within"), ("/srv/repo/a", "passes")):
        page.fill("[name=tried]", value)
        expect(page.locator("#verdict")).to_contain_text(verdict)
    save(page)
    expect(page.get_by_text("1 would be decided differently")).to_be_visible()
    assert not Rule.objects.exists()
    page.get_by_role("button", name="Go ahead").click()
    open_section(page, "Explain")
    assert get_refusal(host.call("shop_echo", text="/etc/hosts")) == "rule_failed"

    page.fill("[name=member]", "dev")
    page.fill("[name=tool]", "shop_echo")
    page.get_by_role("button", name="Explain", exact=True).click()
    page.get_by_label("text").fill("/etc")
    page.get_by_role("button", name="with these arguments").click()
    expect(page.locator("#decision")).to_contain_text("shop echo: text path_within")
    open_section(page, "Matrix")
    expect(page.get_by_role("row", name="shop_drop_table")).to_contain_text("held 2")
