import os
import shutil
import socket
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from django.core.cache import cache
from django.db import connection
from django.utils import translation
from hypothesis import settings as hypothesis_settings

from mcpcenter.actions.operations.installation import prepare_installation
from mcpcenter.queries.policy_snapshot import snapshot
from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import Center
from tests.support.chat_services import ChatServices
from tests.support.installation import Installation
from tests.support.openid_provider import OpenIdProvider

hypothesis_settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def english():
    """Django's test client leaves its last request's language active."""
    translation.deactivate()


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture(scope="session")
def portal():
    with start_blocking_portal() as running:
        yield running


@pytest.fixture
def database(transactional_db, settings):
    """An empty installation."""
    settings.CHECKPOINT_FILE.unlink(missing_ok=True)
    shutil.rmtree(settings.ARCHIVE_DIR, ignore_errors=True)
    if connection.vendor == "sqlite":  # The write-ahead log still holds earlier tests' rows.
        connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    snapshot.clear_snapshot_cache()
    cache.clear()
    prepare_installation()


@pytest.fixture
def empty_center(database, settings, portal):
    """The whole application on a real port, in this process. Held calls wait only briefly."""
    settings.WAIT_SECONDS = 10
    settings.APPROVAL_WAIT_SECONDS = 0
    with Center(portal) as running:
        settings.PUBLIC_URL = running.url
        yield running


@pytest.fixture
def shop():
    """A real MCP server over Streamable HTTP, which notes what it is asked."""
    server = Shop()
    with AsgiServer(server.http_app) as served:
        server.url, server.served = f"{served.url}/mcp", served
        yield server


@pytest.fixture
def center(shop, empty_center):
    empty_center.apply(shop.policy())
    return empty_center


@pytest.fixture(scope="session")
def migrated(tmp_path_factory, portal):
    with Installation(tmp_path_factory.mktemp("migrated") / "data", portal) as installation:
        installation.output("shell", "-c", "from mcpcenter.actions.operations.installation import migrate; migrate()")
        yield installation


@pytest.fixture
def installed(request, tmp_path, portal):
    """The real commands, in processes of their own, on a new data directory and database."""
    like = None if request.node.get_closest_marker("from_nothing") else request.getfixturevalue("migrated")
    with Installation(tmp_path / "data", portal, like) as installation:
        yield installation


@pytest.fixture
def provider(center, settings):
    settings.GIVEN_PUBLIC_URL = center.url
    with OpenIdProvider.running(center.url) as running:
        yield running


@pytest.fixture
def chats(monkeypatch, tmp_path):
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        assert host == "127.0.0.1", "The proxy was passed by."
        return look_up(host, *args, **kwargs)

    with ChatServices() as stand_ins:
        stand_ins.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        yield stand_ins
        stand_ins.shutdown()
