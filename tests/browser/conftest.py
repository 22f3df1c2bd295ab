import pytest
from django.db import connection
from playwright.sync_api import sync_playwright

from tests.support.center import make_browser
from tests.support.programs import require_program

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def new_page():
    """Each page is another person's browser. None may hit a script error or load from another site."""
    chromium, troubles = require_program("chromium", "chromium-browser", "google-chrome"), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)

        def open_page(url, **options):
            page = browser.new_context(**options).new_page()
            page.on("pageerror", troubles.append)
            page.on("console", lambda line: "Content Security Policy" in line.text and troubles.append(line.text))
            page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1") or troubles.append(sent.url))
            page.goto(url)
            return page

        yield open_page
        browser.close()
    assert troubles == []


@pytest.fixture
def page_of(center, new_page, monkeypatch):
    """A signed-in member's browser, on the center in this process."""
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in the test's thread.

    def open_page(username, path="/", **options):
        cookies = [
            {"name": name, "value": cookie.value, "url": center.url}
            for name, cookie in make_browser(username).cookies.items()
        ]
        return new_page(center.url + path, storage_state={"cookies": cookies}, **options)

    yield open_page
    connection.close()  # Beside that loop, Django keeps another connection than the thread's usual one.
