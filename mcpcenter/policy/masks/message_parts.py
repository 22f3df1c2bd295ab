"""This module separates what an MCP message carries from the protocol's own keys and values around it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcpcenter.policy.types import Json

# Under these keys are more of the protocol's own objects.
CONTAINERS = frozenset({"result", "error", "params", "content", "contents", "messages", "resource", "completion"})
# Under these are codes, types, times and schemas, which a client parses and no person wrote.
DESCRIPTORS = frozenset(
    {"type", "mimeType", "role", "annotations", "icons", "size", "isError", "code", "resultType", "cacheScope", "ttlMs"}
    | {"total", "hasMore", "progress", "level", "method", "mode", "elicitationId", "requestedSchema", "maxTokens"}
    | {"temperature", "includeContext", "modelPreferences", "tools", "toolChoice", "id", "toolUseId"}
)
PAYLOADS = frozenset(
    {"text", "structuredContent", "message", "data", "blob", "uri", "url", "name", "title", "description", "values"}
    | {"systemPrompt", "logger", "input", "_meta"}
)
PROTOCOL_META = "io.modelcontextprotocol/"


class PartTransforms(NamedTuple):
    """This holds one function for each sort of part in a message."""

    payload: Callable[[Any], Any]
    descriptor: Callable[[str], str]  # For a text among the protocol's own fields, and for a key that it does not know.
    binary: Callable[[str], str]


def find_binary_key(value: Json) -> str | None:
    """Return the key of an image's, a sound's or a file's base64, if the object is one of those."""
    if value.get("type") in ("image", "audio"):
        key = "data"
    elif "uri" in value:
        key = "blob"
    else:
        return None
    return key if isinstance(value.get(key), str) else None


def map_payloads(value: Any, transforms: PartTransforms) -> Any:
    """Return a copy of a message in which each part has been through the transform for its sort."""
    if isinstance(value, list):
        return [map_payloads(item, transforms) for item in value]
    if not isinstance(value, dict):
        return transforms.payload(value)
    binary = find_binary_key(value)
    changed = {}
    for key, item in value.items():
        if key == binary:
            changed[key] = transforms.binary(item)
        elif key in CONTAINERS:
            changed[key] = map_payloads(item, transforms)
        elif key in DESCRIPTORS:
            changed[key] = _map_descriptor(item, transforms)
        elif key == "_meta" and isinstance(item, dict):
            own = {name: entry for name, entry in item.items() if name.startswith(PROTOCOL_META)}
            others = {name: entry for name, entry in item.items() if name not in own}
            changed[key] = _map_descriptor(own, transforms) | transforms.payload(others)
        elif key in PAYLOADS:
            changed[key] = transforms.payload(item)
        else:
            # The key goes along, because a name such as `password` marks its value as secret.
            [payload] = transforms.payload({key: item}).values()
            changed[transforms.descriptor(key)] = payload
    return changed


def _map_descriptor(value: Any, transforms: PartTransforms) -> Any:
    if isinstance(value, list):
        return [_map_descriptor(item, transforms) for item in value]
    if isinstance(value, dict):
        return {transforms.descriptor(key): _map_descriptor(item, transforms) for key, item in value.items()}
    return transforms.descriptor(value) if isinstance(value, str) else value
