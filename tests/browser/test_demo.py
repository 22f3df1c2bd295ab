"""A newcomer tries the demo in a browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.steps import open_section


def call(page, tool, **arguments):
    """Call a tool on the Try it page, and return an expectation on its answer."""
    open_section(page, "Try it")
    with page.expect_navigation():
        page.select_option("[name=tool]", tool)
    for name, value in arguments.items():
        page.fill(f"[name=argument-{name}]", value)
    page.get_by_role("button", name="Call", exact=True).click()
    return expect(page.locator("#answer pre").first)


@pytest.mark.from_nothing
@pytest.mark.long
def test_a_newcomer_sees_a_held_call_without_a_host(installed, new_page):
    del installed.env["MCPCENTER_APPROVAL_WAIT_SECONDS"]
    serving = installed.serve("--demo")
    links = {line.split()[0]: line.split()[-1] for line in [serving.line() for _ in range(6)][1:]}
    assert set(links) == {"dev", "ops1", "ops2", "auditor", "admin"}
    dev = new_page(links["dev"])
    ops1 = new_page(links["ops1"])
    for page in (dev, ops1):
        page.get_by_role("button").click()

    call(dev, "repo_search_code", text="退款").to_contain_text("notes/refunds.md:5")
    call(dev, "repo_read_file", path="../demo.yaml").to_contain_text("has no file")
    call(dev, "orders_run_sql", sql="SELECT item FROM orders").to_contain_text("显示器")
    call(dev, "orders_run_sql", sql="DELETE FROM orders").to_contain_text("must only read")
    call(dev, "orders_api_verify_order").to_contain_text('"orderId" is missing')
    call(dev, "repo_create_merge_request", title="Fix", source_branch="fix").to_contain_text("waits for approval")
    dev.get_by_role("link", name="Open the request").click()
    ops1.goto(dev.url)
    ops1.get_by_role("button", name="Approve").click()
    expect(ops1.get_by_text("approved, not run yet")).to_be_visible()
    dev.reload()
    dev.get_by_role("button", name="Run now").click()
    expect(dev.locator("#answer")).to_contain_text("Created merge request !1")
    call(dev, "skill_propose_refund", order="A-1002").to_contain_text("waits for approval")
    dev.get_by_role("link", name="Open the request").click()
    ops1.goto(dev.url)
    ops1.get_by_role("button", name="Approve").click()
    dev.get_by_role("button", name="Run now").click()
    expect(dev.locator("#answer")).to_contain_text("Created merge request !2: Refund 显示器")
    assert [path.name for path in installed.data.iterdir()] == ["demo"]
