"""Calls a tool for a member who is signed in to the console, and so has no host."""

from django.conf import settings
from django.utils import translation

from mcpcenter.calls.call import Call, Origin, make_trace_id
from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.calls.service import CallService, run_sync
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json, ToolKind
from mcpcenter.queries.auth.actor import Actor


def call_tool(name: str, arguments: Json, *, by: Actor) -> Json:
    """Call a tool and return its answer. A held call returns its ticket at once, since a page can show the wait."""
    assert by.member and by.token is None
    origin = Origin(by.interface, by.source, host="console", trace_id=make_trace_id())
    call = Call(Caller(by.member.pk, is_local=False), ToolKind.TOOL, name, arguments, origin)
    language = translation.get_language() or settings.LANGUAGE_CODE

    async def run(service: CallService) -> Json:
        translation.activate(language)
        return await service.call(call, ClientChannel(settings.WAIT_SECONDS, approval_seconds=0))

    return run_sync(run)
