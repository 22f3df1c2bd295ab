"""These are the hooks and fixtures that tests in all folders share."""

import gc
import math
import os
import socket
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from django.db import connections
from django.utils import translation
from hypothesis import settings as hypothesis_settings

from tests.servers.shop import Shop
from tests.support.asgi_server import AsgiServer
from tests.support.center import Center
from tests.support.chat_services import ChatServices
from tests.support.database import reset_installation
from tests.support.installation import Installation
from tests.support.openid_provider import OpenIdProvider

CREATE_TABLES = "from mcpcenter.actions.operations.setup_and_upgrade import migrate; migrate()"

hypothesis_settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
hypothesis_settings.load_profile("seeded")
gc.set_threshold(20_000)  # The `mcpcenter` command does the same. With the default, a fifth of the time goes to it.


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """For `-n logical`, start three workers for every two cores, because tests also wait for timeouts and polls."""
    cores = yield
    return math.ceil(cores * 1.5) if config.option.numprocesses == "logical" else cores


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test-fast` leaves out. Every running center and installation needs `portal`."""
    for item in items:
        if "portal" in item.fixturenames:
            item.add_marker("end_to_end")


def pytest_collection_finish():
    """Keep the garbage collector from going through all imported modules again and again."""
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Turn a skip into a failure in CI, where every program that a test needs must be installed."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def english():
    """Start each test in English. Django's test client leaves its last request's language active."""
    translation.deactivate()


@pytest.fixture
def stack():
    """Provide an `ExitStack` that is closed when the test ends."""
    with ExitStack() as opened:
        yield opened


@pytest.fixture(scope="session")
def portal():
    """Run an event loop in another thread, on which synchronous tests use the SDK's client."""
    with start_blocking_portal() as running:
        yield running


@pytest.fixture
def transactional_db(django_db_setup, django_db_blocker):
    """Replace pytest-django's fixture of this name with one that resets the database much more quickly."""
    with django_db_blocker.unblock():
        reset_installation()
        yield
        connections.close_all()


@pytest.fixture
def database(transactional_db, settings):
    """Provide an empty installation in this process, with no center running."""


@pytest.fixture
def empty_center(database, settings, portal):
    """Run the whole application on a real port, in this process. A held call answers at once."""
    settings.WAIT_SECONDS = 10
    settings.APPROVAL_WAIT_SECONDS = 0
    with Center(portal) as running:
        settings.PUBLIC_URL = running.url
        yield running


@pytest.fixture
def shop():
    """Run a real MCP server over Streamable HTTP, which records what it is asked."""
    server = Shop()
    with AsgiServer(server.http_app) as served:
        server.url = f"{served.url}/mcp"
        server.served = served
        yield server


@pytest.fixture
def center(shop, empty_center):
    """Run a center that has the server, users and roles of `Shop.policy`."""
    empty_center.apply(shop.policy())
    return empty_center


@pytest.fixture(scope="session")
def installation_template(tmp_path_factory, portal):
    """Create the empty tables that each `installed` starts with a copy of."""
    with Installation(tmp_path_factory.mktemp("template") / "data", portal) as installation:
        installation.output("shell", "-c", CREATE_TABLES)
        yield installation


@pytest.fixture
def installed(request, tmp_path, portal):
    """Provide a new data directory and database, on which the real commands run in processes of their own."""
    from_nothing = request.node.get_closest_marker("from_nothing")
    template = None if from_nothing else request.getfixturevalue("installation_template")
    with Installation(tmp_path / "data", portal, template) as installation:
        yield installation


@pytest.fixture
def provider(center, settings):
    """Run an OpenID provider that knows the center as a client."""
    settings.GIVEN_PUBLIC_URL = center.url
    with OpenIdProvider.running(center.url) as running:
        yield running


@pytest.fixture
def chats(monkeypatch, tmp_path):
    """Run stand-ins for the chat services, and fail any attempt to look up a real one."""
    real_getaddrinfo = socket.getaddrinfo

    def resolve_only_loopback(host, *args, **kwargs):
        assert host == "127.0.0.1", "The proxy was bypassed."
        return real_getaddrinfo(host, *args, **kwargs)

    with ChatServices() as services:
        services.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        monkeypatch.setattr(socket, "getaddrinfo", resolve_only_loopback)
        yield services
        services.shutdown()
