"""One authenticated request."""

from dataclasses import dataclass

from msgspec.structs import replace

from mcpcenter.calls.answers import unwrap
from mcpcenter.calls.call import Call, Origin, make_trace_id
from mcpcenter.calls.service import CallService
from mcpcenter.gateway.response import HttpChannel
from mcpcenter.policy.decision import Caller
from mcpcenter.policy.types import Json, ToolKind

# Parameters that the center reads, in any spelling, are never passed on beside what it made of them.
READ_PARAMETERS = frozenset({"name", "arguments", "uri", "ref", "argument", "context", "_meta", "task"})
TRACE_KEY = "mcpcenter/trace_id"
HOP_META = ("io.modelcontextprotocol/", "mcpcenter/", "progressToken")


@dataclass(slots=True)
class RequestContext:
    service: CallService
    caller: Caller
    server: str | None
    headers: dict[str, str]
    origin: Origin
    exchange: HttpChannel

    async def call(
        self, kind: ToolKind, name: str, arguments: Json, params: Json, auxiliary_method: str | None = None
    ) -> Json:
        meta = params.get("_meta") or {}
        extras = {
            key: value for key, value in params.items() if key.casefold() not in READ_PARAMETERS and value is not None
        }
        if own_meta := {key: value for key, value in meta.items() if not key.startswith(HOP_META)}:
            extras["_meta"] = own_meta
        if not self.exchange.stateless:
            extras.pop("requestState", None)
        self.exchange.progress_token = meta.get("progressToken")
        trace_id = make_trace_id(meta.get("traceparent") or self.headers.get("traceparent"))
        origin = replace(self.origin, trace_id=trace_id)
        call = Call(self.caller, kind, name, arguments, origin, self.server, extras, auxiliary_method)
        result = unwrap(await self.service.call(call, self.exchange))
        given = result.get("_meta", {})
        return result | {"_meta": given | {TRACE_KEY: origin.trace_id}} if isinstance(given, dict) else result
