"""These are the steps that many browser tests take in the console."""

from urllib.parse import urlencode

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
PASSWORD = "a long pass phrase"


def choose_password(page):
    for name in ("password", "again"):
        page.fill(f"[name={name}]", PASSWORD)
    page.get_by_role("button").click()
    return page


def open_section(page, title):
    """Follow the sidebar's link with this title."""
    page.locator("#nav-sidebar-apps").get_by_role("link", name=title).click()


def open_add_form(page, title):
    open_section(page, title)
    page.locator("a[href*='/add/']").first.click()


def save(page, button="_save"):
    page.locator(f"[name={button}]").click()


def add_row(page, table):
    """Add a row to one of the form's inline tables."""
    page.locator(f"#{table}-group .add-row").last.click()


def build_consent_query(center, callback):
    """Register a host, and return the query with which it opens the browser to ask for consent."""
    registration = {"client_name": "Cursor", "redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    query = {"response_type": "code", "code_challenge": "x" * 43, "code_challenge_method": "S256"}
    query["client_id"] = center.http().post("/oauth/register/", json=registration).json()["client_id"]
    return urlencode(query)
