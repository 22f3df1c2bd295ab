"""This module lets hosts listen for changes: by a session's stream and subscriptions, or by `subscriptions/listen`."""

from contextlib import suppress

from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import INVALID_PARAMS

from mcpcenter.actions.calls import subscriptions
from mcpcenter.calls.call import get_connection_owner
from mcpcenter.calls.relay.subscribers import Listener
from mcpcenter.gateway.request import HttpError
from mcpcenter.gateway.request_context import RequestContext
from mcpcenter.gateway.sessions import MAX_SESSIONS_PER_TOKEN, Session, make_session_limit_error
from mcpcenter.policy.types import SECTIONS, Json, ToolKind

MAX_SUBSCRIPTIONS = 100


async def _check_may_listen(context: RequestContext) -> None:
    """Raise unless the token is still valid, the host accepts a stream, and the token has room for another."""
    await context.service.authenticator.revalidate(context.caller, context.origin)
    if not context.channel.can_stream:
        raise HttpError(406, "This needs a host that accepts text/event-stream.")
    if len(context.service.subscribers.list_listeners(get_connection_owner(context.caller))) >= MAX_SESSIONS_PER_TOKEN:
        raise make_session_limit_error()


def _check_subscription_count(count: int) -> None:
    if count > MAX_SUBSCRIPTIONS:
        raise MCPError(INVALID_PARAMS, f"This is over the limit of {MAX_SUBSCRIPTIONS} subscriptions.")


async def _subscribe_upstream(context: RequestContext, uri: str) -> None:
    """Subscribe at the resource's server. This runs as a call, so the policy decides it."""
    await context.run_call(ToolKind.RESOURCE, uri, {"uri": uri}, {}, auxiliary_method="resources/subscribe")


async def _load_subscriptions(context: RequestContext, session: Session) -> set[str]:
    """Return the session's subscribed URIs, reading them from the database the first time."""
    if session.uris is None:
        stored = await context.service.database(subscriptions.load_subscriptions, session.id)
        session.uris = session.uris or stored
    return session.uris


async def _save_subscriptions(context: RequestContext, session: Session, uris: set[str]) -> None:
    await context.service.database(
        subscriptions.save_subscriptions, session.id, context.caller.token_id or 0, set(uris)
    )


async def subscribe(context: RequestContext, params: Json) -> Json:
    session = context.channel.session
    assert session
    uris = await _load_subscriptions(context, session)
    _check_subscription_count(len(uris | {params["uri"]}))
    await _subscribe_upstream(context, params["uri"])
    uris.add(params["uri"])
    await _save_subscriptions(context, session, uris)
    return {}


async def unsubscribe(context: RequestContext, params: Json) -> Json:
    session = context.channel.session
    assert session
    uris = await _load_subscriptions(context, session)
    if params["uri"] in uris:
        uris.remove(params["uri"])
        await _save_subscriptions(context, session, uris)
    return {}


async def stream_notifications(context: RequestContext, session: Session) -> None:
    """Send a session's notifications in this response, until the host leaves or opens another stream."""
    if session.stream:  # The host has given the old one up, though we may not have heard yet.
        session.stream.disconnect(cancelled=False)
    await _check_may_listen(context)
    uris = await _load_subscriptions(context, session)
    # A session that this process has not seen before knows no lists, so it is told to fetch them again.
    listener = Listener(context.caller, context.server, context.channel, frozenset(SECTIONS), uris, session.list_hashes)
    session.stream = context.channel
    context.channel.ping()
    try:
        await context.service.subscribers.listen(listener)
    finally:
        session.list_hashes = dict(listener.list_hashes)
        if session.stream is context.channel:
            session.stream = None


async def listen(context: RequestContext, params: Json) -> Json:
    """Handle `subscriptions/listen`: acknowledge what is accepted, then send notifications until the host leaves."""
    await _check_may_listen(context)
    requested = params["notifications"]
    requested_uris = requested.get("resourceSubscriptions") or ()
    uris = set()
    _check_subscription_count(len(requested_uris))
    for uri in requested_uris:
        with suppress(MCPError):  # The acknowledgement leaves out what is refused.
            await _subscribe_upstream(context, uri)
            uris.add(uri)
    sections = frozenset(section for section in SECTIONS if requested.get(f"{section}ListChanged"))
    accepted: Json = {f"{section}ListChanged": True for section in sections}
    if uris:
        accepted["resourceSubscriptions"] = sorted(uris)
    channel = context.channel
    channel.notification_meta = {SUBSCRIPTION_ID_META_KEY: channel.request_id}
    channel.notify("notifications/subscriptions/acknowledged", {"notifications": accepted})
    lists = context.service.subscribers.hash_lists(context.caller, context.server)
    await context.service.subscribers.listen(Listener(context.caller, context.server, channel, sections, uris, lists))
    return {"_meta": dict(channel.notification_meta)}
