"""A call by a signed-in member, who has no host."""

from django.conf import settings
from django.utils import translation

from mcpcenter.calls import router
from mcpcenter.calls.call import Call, ClientChannel
from mcpcenter.calls.pipeline import events
from mcpcenter.calls.runtime.core import Runtime, run_sync
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.words import Json, Kind
from mcpcenter.queries.actor import Actor


def call_tool(name: str, arguments: Json, *, by: Actor) -> Json:
    """A held call answers with its ticket at once, since a page can show the wait."""
    assert by.member and by.token is None
    origin = {"door": by.door, "source": by.source, "host": "console", "trace_id": events.trace_id()}
    call = Call(Caller(by.member.pk, is_local=False), Kind.TOOL, name, arguments, origin)
    language = translation.get_language() or settings.LANGUAGE_CODE

    async def run(runtime: Runtime) -> Json:
        translation.activate(language)
        return await router.run(runtime, call, ClientChannel(settings.WAIT_SECONDS, approval_seconds=0))

    return run_sync(run)
