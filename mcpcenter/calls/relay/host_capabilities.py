"""What may pass between a server and a host, outside a call's own request and result."""

import asyncio
import os
import re
from collections.abc import Mapping
from typing import Any, get_args
from urllib.parse import unquote

from mcp.shared.exceptions import MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY, LoggingLevel

from mcpcenter.calls.call import ClientChannel
from mcpcenter.policy.masking import Masker
from mcpcenter.policy.words import Json
from mcpcenter.upstream.endpoint import Endpoint
from mcpcenter.upstream.errand import NEEDED_CAPABILITY

LOG_LEVELS = get_args(LoggingLevel)
RELAYED = {"elicitation": ("form", "url"), "sampling": ("context", "tools"), "roots": ("listChanged",)}


def filter_capabilities(declared: Any) -> Json:
    """Those of a host's capabilities that the center can pass on."""
    offers = {
        name: offer for name in RELAYED if isinstance(declared, dict) and isinstance(offer := declared.get(name), dict)
    }
    return {
        name: {part: offer[part] is True if name == "roots" else {} for part in RELAYED[name] if part in offer}
        for name, offer in offers.items()
    }


def offered(line: ClientChannel, endpoint: Endpoint) -> Json:
    if endpoint.sampling or "sampling" not in line.capabilities:
        return line.capabilities
    return {name: offer for name, offer in line.capabilities.items() if name != "sampling"}


def check_askable(requests: Mapping[str, Json], capabilities: Json) -> None:
    """A server may ask whatever it was told."""
    needed = {NEEDED_CAPABILITY.get(str(request.get("method")), "unknown") for request in requests.values()}
    if missing := sorted(needed - capabilities.keys()):
        text = f"The server needs {', '.join(missing)}, which this host lacks or the center does not allow it."
        raise MCPError(
            MISSING_REQUIRED_CLIENT_CAPABILITY, text, {"requiredCapabilities": {name: {} for name in missing}}
        )


def masked(requests: Mapping[str, Json], masker: Masker) -> Mapping[str, Json]:
    return {key: masker.message(request) for key, request in requests.items()}


async def ask_each(line: ClientChannel, requests: Mapping[str, Json]) -> Json:
    return dict(zip(requests, await asyncio.gather(*map(line.ask, requests.values())), strict=True))


def wants_log(line: ClientChannel, params: Json) -> bool:
    level = params.get("level")
    return line.log_level is not None and level in LOG_LEVELS[LOG_LEVELS.index(line.log_level) :]


def screened(answers: Any, endpoint: Endpoint) -> Any:
    """Without roots that exist on the center's own machine.

    A host's roots name folders on its member's machine. A process here would take them for its own, and a
    file server widens its access to match.
    """
    if not endpoint.command or not isinstance(answers, dict):
        return answers
    return {
        key: answer | {"roots": [root for root in answer["roots"] if _is_elsewhere(root)]}
        if isinstance(answer, dict) and isinstance(answer.get("roots"), list)
        else answer
        for key, answer in answers.items()
    }


def _is_elsewhere(root: Any) -> bool:
    uri = root.get("uri") if isinstance(root, dict) else None
    if not isinstance(uri, str) or not re.fullmatch(r"file:///[^?#\\\x00-\x1f]*[^?#\\\x00-\x20]", uri):
        return False
    paths = [uri.removeprefix("file://"), unquote(uri.removeprefix("file://"))]
    return not any(".." in path or os.path.lexists(path) or path.startswith(("/run/", "/proc/")) for path in paths)
