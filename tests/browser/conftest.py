"""These fixtures open pages in a real browser."""

import asyncio

import pytest
from django.db import connections
from playwright.sync_api import sync_playwright

from tests.support.center import make_browser
from tests.support.programs import require_program

NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="package")
def shared_chromium():
    """Run one browser for all tests in this folder, and provide it with Playwright's event loop.

    Playwright marks its loop as running in the tests' thread. The mark is removed between tests, because the fixtures
    of the next test call `asyncio.run`.
    """
    program = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=NO_BACKGROUND_TRAFFIC)
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        asyncio._set_running_loop(loop)
        browser.close()


@pytest.fixture
def chromium(shared_chromium, monkeypatch):
    """Provide the browser for one test, and close the pages that the test has opened."""
    browser, loop = shared_chromium
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    asyncio._set_running_loop(loop)
    try:
        yield browser
        for context in browser.contexts:
            context.close()
    finally:
        connections.close_all()  # Beside a running loop, Django keeps another connection than the thread's usual one.
        asyncio._set_running_loop(None)


@pytest.fixture
def new_page(chromium):
    """Provide a function that opens a URL with cookies of its own, as another person would.

    The test fails if a page has a script error, breaks the content security policy or loads from another site.
    """
    errors = []

    def check_console_message(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith("http://127.0.0.1"):
            errors.append(request.url)

    def open_page(url, **options):
        page = chromium.new_context(**options).new_page()
        page.on("pageerror", errors.append)
        page.on("console", check_console_message)
        page.on("request", check_request)
        page.goto(url)
        return page

    yield open_page
    assert errors == []


@pytest.fixture
def page_of(center, new_page):
    """Provide a function that opens a page of the center in this process, signed in as the given user."""

    def open_page(username, path="/", **options):
        cookies = [
            {"name": name, "value": cookie.value, "url": center.url}
            for name, cookie in make_browser(username).cookies.items()
        ]
        return new_page(center.url + path, storage_state={"cookies": cookies}, **options)

    return open_page
