"""This module gathers what a server's page shows of its health, its checks and its credentials."""

from typing import Any

from mcpcenter.console.links import get_oauth_callback_url
from mcpcenter.models import Server
from mcpcenter.models.servers import ServerAuth
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.checks import format_check_result, list_check_histories
from mcpcenter.queries.credentials.exposures import format_rotation_advice, select_open_exposures
from mcpcenter.queries.credentials.member_credentials import iter_refused_credentials
from mcpcenter.queries.servers.health import list_step_results
from mcpcenter.upstream.errors import is_expired_credential

MAX_SHOWN_HEALTH_CHECKS = 90
SESSION_WARNING_RATIO = 0.75  # The page warns once this much of the server's session cap is in use.


def build_server_status(server: Server, actor: Actor) -> dict[str, Any]:
    """Return the context of `console/server_status.html`, for an actor who may inspect the server."""
    history = list(server.checks.order_by("-pk")[:MAX_SHOWN_HEALTH_CHECKS])[::-1]
    health = history[-1] if history else None
    open_sessions = server.activity.sessions if hasattr(server, "activity") else 0
    refused_credentials = iter_refused_credentials(Server.objects.filter(pk=server.pk))
    exposures = select_open_exposures(actor).filter(server_name=server.slug)
    return {
        "health": health,
        "steps": list(list_step_results(health)) if health else [],
        "history": history,
        "checks": [] if server.local else _build_check_rows(server, actor),
        "is_expired": health and is_expired_credential(health.cause, health.detail),
        "expired_members": [member_name for _server, member_name in refused_credentials],
        "callback": get_oauth_callback_url(server) if server.auth == ServerAuth.OAUTH else "",
        "is_near_cap": not server.shared and open_sessions >= SESSION_WARNING_RATIO * server.session_cap,
        "to_rotate": list(map(format_rotation_advice, exposures)),
        "may_review": has_permission(actor, Verb.REVIEW, server),
    }


def _build_check_rows(server: Server, actor: Actor) -> list[tuple[Any, Any, str]]:
    """Return each of the server's checks with its results, oldest first, and the text of the latest."""
    return [
        (subject, results[::-1], format_check_result(results[0], actor) if results else "")
        for subject, results in list_check_histories(server)
    ]
