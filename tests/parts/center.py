import asyncio
import json
from contextlib import ExitStack
from io import StringIO

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.test import Client

from audit.models import Event
from mcpcenter.actions.tokens import issue
from mcpcenter.actions.tools import Judgement, review
from mcpcenter.asgi import Application
from mcpcenter.calls.discovery.discover import discover
from mcpcenter.calls.service import CallService
from mcpcenter.models import Server, Token, User
from mcpcenter.policyfile.apply import apply
from mcpcenter.policyfile.nodes import parse
from mcpcenter.policyfile.settled import find_settled
from mcpcenter.queries.actor import COMMAND
from tests.parts.hosts import Doors
from tests.parts.programs import need_sandbox
from tests.parts.serving import Served
from tests.parts.waiting import until


def apply_policy(policy, **options):
    text = policy if isinstance(policy, str) else json.dumps(policy, ensure_ascii=False)
    root = parse(text.encode())
    return apply(root, by=COMMAND, settled=find_settled(root, by=COMMAND, prune=options.get("prune", False)), **options)


def apply_file(policy, folder, *options):
    """What the command prints."""
    (folder / "center.yaml").write_text(policy if isinstance(policy, str) else json.dumps(policy, indent=1))
    call_command("apply", folder / "center.yaml", *options, stdout=(output := StringIO()), stderr=output)
    return output.getvalue()


def events(kind, **columns):
    return [event.record for event in Event.objects.filter(kind=kind, **columns).order_by("seq")]


def event(kind, **columns):
    """The latest one, once there is one."""
    return until(lambda: events(kind, **columns))[-1]


def all_that_is_stored():
    rows = repr([list(model.objects.values_list()) for model in apps.get_models() if hasattr(model, "objects")])
    return rows.encode() + b"".join(file.read_bytes() for file in settings.DATA_DIR.glob("*") if file.is_file())


def browser_of(username):
    client = Client(SERVER_NAME="localhost")
    if username:
        client.force_login(User.objects.get(username=username))
    return client


class Center(Served, Doors):
    def __init__(self, portal):
        super().__init__(Application, lifespan="on", proxy_headers=False)
        self.portal, self.clients = portal, ExitStack()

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
        return discover(apply_policy(policy, **options).to_discover, by=COMMAND)

    def add(self, slug, **server):
        """Register a server whose tools all the staff may call freely."""
        if "command" in server and server.get("sandbox", True):
            need_sandbox()
        for health in self.apply({"servers": {slug: server}}):
            assert not health.is_down, (health.cause, health.detail)
        stored = Server.objects.get(slug=slug)
        review(stored, [Judgement(tool.pk, tool.grade or "low") for tool in stored.tools.all()], by=COMMAND)

    def rediscover(self, slug="shop"):
        return discover(Server.objects.filter(slug=slug), by=COMMAND)[0]

    def token(self, user, api=False, **fields):
        return issue(Token(member=User.objects.get(username=user), kind="api" if api else "host", **fields), by=COMMAND)
