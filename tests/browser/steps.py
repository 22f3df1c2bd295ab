"""What people do in the console again and again."""

from urllib.parse import urlencode

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
PASSWORD = "a long pass phrase"


def choose_password(page):
    for name in ("password", "again"):
        page.fill(f"[name={name}]", PASSWORD)
    page.get_by_role("button").click()
    return page


def open_section(page, title):
    page.locator("#nav-sidebar-apps").get_by_role("link", name=title).click()


def open_add_form(page, title):
    open_section(page, title)
    page.locator("a[href*='/add/']").first.click()


def save(page, button="_save"):
    page.locator(f"[name={button}]").click()


def add_row(page, table):
    page.locator(f"#{table}-group .add-row").last.click()


def build_consent_query(center, callback):
    """The query with which a newly registered host opens the browser."""
    about = {"client_name": "Cursor", "redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    asked = {"response_type": "code", "code_challenge": "x" * 43, "code_challenge_method": "S256"}
    asked["client_id"] = center.http().post("/oauth/register/", json=about).json()["client_id"]
    return urlencode(asked)
