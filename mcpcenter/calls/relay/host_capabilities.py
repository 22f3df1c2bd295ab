"""Decides what a server may ask of a host through the center: elicitation, sampling, roots and log messages."""

from collections.abc import Mapping
from typing import Any, get_args

from mcp.shared.exceptions import MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY, LoggingLevel

from mcpcenter.calls.client_channel import ClientChannel
from mcpcenter.policy.types import Json
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.request import REQUIRED_CAPABILITIES

LOG_LEVELS = get_args(LoggingLevel)
RELAYED_OPTIONS = {"elicitation": ("form", "url"), "sampling": ("context", "tools"), "roots": ("listChanged",)}


def filter_capabilities(declared: Any) -> Json:
    """Return those of the capabilities that a host has declared which the center can pass on."""
    if not isinstance(declared, dict):
        return {}
    capabilities: Json = {}
    for name, known_options in RELAYED_OPTIONS.items():
        options = declared.get(name)
        if isinstance(options, dict):
            given = [option for option in known_options if option in options]
            capabilities[name] = {option: options[option] is True if name == "roots" else {} for option in given}
    return capabilities


def get_offered_capabilities(channel: ClientChannel, endpoint: Endpoint, *, is_auxiliary: bool = False) -> Json:
    """Return the host's capabilities of which a server is told."""
    # A stateless host is asked by `input_required`, which may answer only a call, a prompt or a read.
    if is_auxiliary and channel.stateless:
        return {}
    if endpoint.sampling or "sampling" not in channel.capabilities:
        return channel.capabilities
    return {name: options for name, options in channel.capabilities.items() if name != "sampling"}


def require_capabilities(requests: Mapping[str, Json], capabilities: Json) -> None:
    """Raise `MCPError` if a server's requests need a capability that it was not offered."""
    needed = {REQUIRED_CAPABILITIES.get(str(request.get("method")), "unknown") for request in requests.values()}
    if missing := sorted(needed - capabilities.keys()):
        text = f"The server needs {', '.join(missing)}, which this host lacks or the center does not allow it."
        data: Json = {"requiredCapabilities": {name: {} for name in missing}}
        raise MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, text, data)


def wants_notification(channel: ClientChannel, method: str, params: Json) -> bool:
    """Return False for a server's log message that is below the level which the host has asked for."""
    if method != "notifications/message":
        return True
    if channel.log_level is None:
        return False
    return params.get("level") in LOG_LEVELS[LOG_LEVELS.index(channel.log_level) :]
