"""This module holds what is known of one authenticated request, and turns it into a call."""

from dataclasses import dataclass

from msgspec.structs import replace

from mcpcenter.calls.call import Call, Origin, make_trace_id
from mcpcenter.calls.read_answers import unwrap
from mcpcenter.calls.service import CallService
from mcpcenter.gateway.response import HttpChannel
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json, ToolKind

# Parameters that the center reads, in any spelling, are never passed on beside what it made of them.
INTERPRETED_PARAMETERS = frozenset({"name", "arguments", "uri", "ref", "argument", "context", "_meta", "task"})
TRACE_KEY = "mcpcenter/trace_id"
# These keys of `_meta` concern only the connection between the host and the center.
HOP_META_PREFIXES = ("io.modelcontextprotocol/", "mcpcenter/", "progressToken")


@dataclass(slots=True)
class RequestContext:
    """This is one authenticated request: who sent it, to which address, and the channel for its response."""

    service: CallService
    caller: Caller
    server: str | None  # It is set at a server's own address.
    headers: dict[str, str]
    origin: Origin
    channel: HttpChannel

    async def run_call(
        self, kind: ToolKind, name: str, arguments: Json, params: Json, auxiliary_method: str | None = None
    ) -> Json:
        """Run the request as a call, and return its result with the trace id added."""
        meta = params.get("_meta") or {}
        extras = self._select_forwarded_parameters(params, meta)
        self.channel.progress_token = meta.get("progressToken")
        trace_id = make_trace_id(meta.get("traceparent") or self.headers.get("traceparent"))
        origin = replace(self.origin, trace_id=trace_id)
        call = Call(self.caller, kind, name, arguments, origin, self.server, extras, auxiliary_method)
        result = unwrap(await self.service.call(call, self.channel))
        result_meta = result.get("_meta", {})
        if not isinstance(result_meta, dict):
            return result
        # A call that continues a skill has taken on the trace id of that run.
        return result | {"_meta": result_meta | {TRACE_KEY: call.origin.trace_id}}

    def _select_forwarded_parameters(self, params: Json, meta: Json) -> Json:
        """Return the parameters that the center does not interpret, and so passes on to the server."""
        extras = {
            key: value
            for key, value in params.items()
            if key.casefold() not in INTERPRETED_PARAMETERS and value is not None
        }
        if forwarded_meta := {key: value for key, value in meta.items() if not key.startswith(HOP_META_PREFIXES)}:
            extras["_meta"] = forwarded_meta
        if not self.channel.stateless:
            extras.pop("requestState", None)
        return extras
