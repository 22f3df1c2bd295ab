"""The matrix of roles and tools."""

import re

from tests.support.center import apply_policy, make_browser


def test_every_link_to_a_tool_leads_to_a_page_also_beside_a_skill(center):
    step = {"id": "only", "server": "shop", "tool": "get_env"}
    apply_policy({"skills": {"job": {"description": "Does a job.", "steps": [step]}}})
    browser = make_browser("admin")
    page = browser.get("/matrix/").text
    links = re.findall(r'href="(/mcpcenter/tool/[^"]+/change/)"', page)
    assert "skill_job" in page
    assert {browser.get(link).status_code for link in links} == {200}
