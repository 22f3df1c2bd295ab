"""Most tests run a center in their own process, and use these functions to set it up and to read its log."""

import asyncio
import json
from contextlib import ExitStack
from io import StringIO

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.test import Client

from audit.models import Event
from mcpcenter.actions.people.tokens import issue_token
from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.asgi import Application
from mcpcenter.calls.discovery.discover import discover_servers
from mcpcenter.calls.service import CallService
from mcpcenter.models import Server, Token, User
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.yaml_nodes import parse_policy
from mcpcenter.queries.auth.actor import COMMAND_ACTOR
from tests.support.asgi_server import AsgiServer
from tests.support.hosts import CenterClients
from tests.support.programs import require_sandbox
from tests.support.waiting import wait_until


def apply_policy(policy, **options):
    """Apply a policy, given as YAML or as a dict, without discovering its servers."""
    text = policy if isinstance(policy, str) else json.dumps(policy, ensure_ascii=False)
    root = parse_policy(text.encode())
    return apply(root, by=COMMAND_ACTOR, **options)


def apply_file(policy, folder, *options):
    """Apply a policy with the `apply` command, and return what the command prints."""
    (folder / "center.yaml").write_text(policy if isinstance(policy, str) else json.dumps(policy, indent=1))
    output = StringIO()
    call_command("apply", folder / "center.yaml", *options, stdout=output, stderr=output)
    return output.getvalue()


def list_events(kind, **columns):
    """Return the records of the matching events, oldest first."""
    return [event.record for event in Event.objects.filter(kind=kind, **columns).order_by("seq")]


def wait_for_event(kind, **columns):
    """Return the record of the latest matching event, once there is one."""
    return wait_until(lambda: list_events(kind, **columns))[-1]


def dump_stored_data():
    """Return all rows and the data directory's files as bytes, in which a test can search for a secret."""
    rows = repr([list(model.objects.values_list()) for model in apps.get_models() if hasattr(model, "objects")])
    return rows.encode() + b"".join(file.read_bytes() for file in settings.DATA_DIR.glob("*") if file.is_file())


def make_browser(username):
    """Return a Django test client that is signed in as this user, or as nobody for None."""
    client = Client(SERVER_NAME="localhost")
    if username:
        client.force_login(User.objects.get(username=username))
    return client


class Center(AsgiServer, CenterClients):
    """This is the whole application, served from a thread of the test's process."""

    def __init__(self, portal):
        super().__init__(Application, lifespan="on", proxy_headers=False)
        self.portal = portal
        self.clients = ExitStack()

    def __exit__(self, *error):
        try:
            self.clients.close()
        finally:
            self.stop()

    @property
    def service(self):
        return CallService.serving

    @property
    def runtime(self):
        return self.service._runtime

    def flush_refusal_counts(self):
        """Write the counts of repeated refusals now, and not at the end of the minute."""
        asyncio.run_coroutine_threadsafe(self.runtime.refusals.flush(), self.service._loop).result()

    def apply(self, policy, **options):
        """Apply a policy, discover the servers that it changed, and return their health."""
        return discover_servers(apply_policy(policy, **options).to_discover, by=COMMAND_ACTOR)

    def add(self, slug, **server):
        """Register a server whose tools all the staff may call freely."""
        if "command" in server and server.get("sandbox", True):
            require_sandbox()
        for health in self.apply({"servers": {slug: server}}):
            assert not health.is_down, (health.cause, health.detail)
        stored = Server.objects.get(slug=slug)
        reviews = [ToolReview(tool.pk, tool.grade or "low") for tool in stored.tools.all()]
        review_tools(stored, reviews, by=COMMAND_ACTOR)

    def rediscover(self, slug="shop"):
        """Discover a server again, and return its health."""
        return discover_servers(Server.objects.filter(slug=slug), by=COMMAND_ACTOR)[0]

    def token(self, user, api=False, **fields):
        """Issue a host token or an API token, and return its text."""
        token = Token(member=User.objects.get(username=user), kind="api" if api else "host", **fields)
        return issue_token(token, by=COMMAND_ACTOR)
