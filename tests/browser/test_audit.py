"""An auditor searches the log in a browser."""

from playwright.sync_api import expect

from mcpcenter.actions.audit_log import rollups, verification_and_retention
from tests.browser.steps import open_section
from tests.support.center import wait_for_event
from tests.support.hosts import SESSION_VERSION, get_ticket


def test_from_a_search_to_the_session_and_running_a_call_again(center, shop, page_of):
    host = center.host("ops1", SESSION_VERSION)
    ticket = get_ticket(host.call("shop_refund", order="申请退款", amount=7))
    center.approve(ticket, "ops2")
    host.resume(ticket)
    wait_for_event("call.finished")
    rollups.roll_up_new_events()
    verification_and_retention.verify_and_archive_if_due()
    page = page_of("auditor")
    expect(page.get_by_text("all intact")).to_be_visible()
    open_section(page, "Calls")
    page.get_by_label("Text in the arguments").fill("退款")
    page.get_by_label("Approver").fill("ops2")
    page.get_by_role("button", name="Search").click()
    page.locator("#result_list tbody a").click()
    again = page.get_by_role("link", name="Run again").get_attribute("href")
    page.get_by_role("link", name="Its session").click()
    expect(page.locator(".field-result")).to_have_text(["held", "approved", "ok"])
    page.goto(center.url + again)
    expect(page.get_by_text("not granted to you today")).to_be_visible()

    own = page_of("ops1", again)
    expect(own.get_by_label("order")).to_have_value("申请退款")
    own.get_by_role("button", name="Call").click()
    expect(own.locator("#answer")).to_contain_text("waits for approval")
    assert len(shop.calls) == 1
