"""An administrator turns a session into a skill and a check in a browser."""

from playwright.sync_api import expect

from mcpcenter.actions.audit_log import rollups
from tests.browser.steps import save
from tests.support.center import apply_policy, wait_for_event


def test_a_session_becomes_a_skill_and_then_a_check(center, page_of):
    host = center.host("dev")
    host.text("shop_echo", text="A-1")
    wait_for_event("call.finished")
    rollups.roll_up_new_events()
    apply_policy({"users": {"admin": {"admin": True, "grants": [{"server": "*", "up_to": "low"}]}}})
    page = page_of("admin", "/mcpcenter/session/")
    page.locator("#result_list tbody a").click()
    page.get_by_role("link", name="Save as a skill").click()
    expect(page.get_by_label("text", exact=True)).to_have_value("A-1")
    for name, value in {"name": "twice", "description": "说两遍", "input": "word", "tool": "shop_echo"}.items():
        page.fill(f"[name={name}]:visible", value)
    page.get_by_role("button", name="Add the step").click()
    for number, source in enumerate(["inputs.word", "steps.nothing"]):
        page.select_option(f"[name=mode_{number}]", "from")
        page.fill(f"[name=value_{number}]", source)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Start from: inputs.word, steps.echo.")).to_be_visible()
    page.fill("[name=value_1]", "steps.echo.content[0].text")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Add a check").click()
    assert host.text("skill_twice", word="你好") == "你好"
    for name, value in {"name": "says_it", "inputs": "word: hi", "expect": "output == 'hi'"}.items():
        page.fill(f"#id_{name}", value)
    save(page)
    page.get_by_role("button", name="Run", exact=True).click()
    expect(page.get_by_text("says_it: It passed.")).to_be_visible()
