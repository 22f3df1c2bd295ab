"""Listening for changes: a session's own stream and subscriptions, or a stateless `subscriptions/listen`."""

from contextlib import suppress

from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import INVALID_PARAMS

from mcpcenter.actions.calls import subscriptions
from mcpcenter.calls.call import owner_of
from mcpcenter.calls.relay.subscribers import Listener
from mcpcenter.gateway.request import HttpError
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.gateway.sessions import MOST_PER_TOKEN, Session, too_many
from mcpcenter.policy.types import SECTIONS, Json, ToolKind

MOST_SUBSCRIPTIONS = 100


async def _admit(visit: RequestContext) -> None:
    await visit.service.authenticator.revalidate(visit.caller, visit.origin)
    if not visit.exchange.can_stream:
        raise HttpError(406, "This needs a host that accepts text/event-stream.")
    if len(visit.service.subscribers.list_listeners(owner_of(visit.caller))) >= MOST_PER_TOKEN:
        raise too_many()


def _check_count(count: int) -> None:
    if count > MOST_SUBSCRIPTIONS:
        raise MCPError(INVALID_PARAMS, f"This is over the limit of {MOST_SUBSCRIPTIONS} subscriptions.")


async def _watch(visit: RequestContext, uri: str) -> None:
    await visit.call(ToolKind.RESOURCE, uri, {"uri": uri}, {}, auxiliary_method="resources/subscribe")


async def _uris_of(visit: RequestContext, session: Session) -> set[str]:
    if session.uris is None:
        stored = await visit.service.database(subscriptions.load_subscriptions, session.id)
        session.uris = session.uris or stored
    return session.uris


async def subscribe(visit: RequestContext, params: Json) -> Json:
    session = visit.exchange.session
    assert session
    uris = await _uris_of(visit, session)
    _check_count(len(uris | {params["uri"]}))
    await _watch(visit, params["uri"])
    uris.add(params["uri"])
    await visit.service.database(subscriptions.save_subscriptions, session.id, visit.caller.token_id or 0, set(uris))
    return {}


async def unsubscribe(visit: RequestContext, params: Json) -> Json:
    session = visit.exchange.session
    assert session
    uris = await _uris_of(visit, session)
    if params["uri"] in uris:
        uris.remove(params["uri"])
        await visit.service.database(
            subscriptions.save_subscriptions, session.id, visit.caller.token_id or 0, set(uris)
        )
    return {}


async def stream_session(visit: RequestContext, session: Session) -> None:
    if session.stream:  # The host has given the old one up, though we may not have heard yet.
        session.stream.disconnect(cancelled=False)
    await _admit(visit)
    uris = await _uris_of(visit, session)
    # A session that this process has not seen before knows no lists, so it is told to fetch them again.
    listener = Listener(visit.caller, visit.server, visit.exchange, frozenset(SECTIONS), uris, session.lists)
    session.stream = visit.exchange
    visit.exchange.ping()
    try:
        await visit.service.subscribers.listen(listener)
    finally:
        session.lists = dict(listener.list_hashes)
        if session.stream is visit.exchange:
            session.stream = None


async def listen(visit: RequestContext, params: Json) -> Json:
    await _admit(visit)
    asked, uris = params["notifications"], set()
    _check_count(len(asked.get("resourceSubscriptions") or ()))
    for uri in asked.get("resourceSubscriptions") or ():
        with suppress(MCPError):  # The acknowledgement leaves out what is refused.
            await _watch(visit, uri)
            uris.add(uri)
    sections = frozenset(section for section in SECTIONS if asked.get(f"{section}ListChanged"))
    honored: Json = {f"{section}ListChanged": True for section in sections}
    exchange, subscribers = visit.exchange, visit.service.subscribers
    exchange.stamp = {SUBSCRIPTION_ID_META_KEY: exchange.request_id}
    honored |= {"resourceSubscriptions": sorted(uris)} if uris else {}
    exchange.notify("notifications/subscriptions/acknowledged", {"notifications": honored})
    lists = subscribers.hash_lists(visit.caller, visit.server)
    await subscribers.listen(Listener(visit.caller, visit.server, exchange, sections, uris, lists))
    return {"_meta": dict(exchange.stamp)}
