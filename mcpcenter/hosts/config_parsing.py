"""From a file, or from what someone pasted, to its settings."""

import json
import re
import tomllib
from typing import Any

from mcpcenter.hosts import jsonc

MAX_CONFIG_BYTES = 16 << 20
FENCE = re.compile(r"^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
TOML_LINE = re.compile(r"\s*(?:#[^\n]*\n\s*)*+(?:\[+[\w\"']|[\w.-]+\s*=)")


class ConfigParseError(Exception):
    """It says where and why, and never quotes the file, which holds secrets."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {cause}" if line else cause)


def decode_config(content: bytes) -> str:
    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigParseError(f"the file is over the limit of {MAX_CONFIG_BYTES >> 20} MiB.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigParseError("this is not UTF-8 text. Save the file as UTF-8.", line) from None


def parse_documents(text: str) -> list[Any]:
    """One for each code fence if there are any, since a chat message may hold several."""
    text = re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")
    fences = [fence for fence in FENCE.finditer(text) if TOML_LINE.match(fence[1]) or '":' in fence[1]]
    return list(map(_parsed_fence, fences)) if fences else [_parsed(text)]


def _parsed_fence(fence: re.Match[str]) -> Any:
    try:
        return _parsed(fence[1])
    except ConfigParseError:
        # Only now are the lines above it counted, for the error: doing so for every fence takes quadratic time.
        return _parsed("\n" * fence.string.count("\n", 0, fence.start(1)) + fence[1])


def _parsed(text: str) -> Any:
    try:
        if TOML_LINE.match(text):
            return tomllib.loads(text)
        # Web pages and Chinese keyboards indent with these.
        text = re.sub(r"(?m)^[ \t\xa0\u3000]+", lambda indent: jsonc.blank_out(indent[0]), text)
        plain = jsonc.to_strict_json(text)
        if plain.lstrip().startswith('"'):  # Entries that were copied without the braces around them.
            plain = jsonc.to_strict_json("{" + plain + "}")
        return json.loads(plain.rstrip() or "{}")
    except tomllib.TOMLDecodeError as error:
        raise ConfigParseError(f"this is not valid TOML: {error}.") from None
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or error.pos >= len(error.doc)
        cause = "the file is cut off." if is_cut else f"this is not valid JSON: {error.msg.removesuffix(' at')}."
        raise ConfigParseError(cause, error.lineno) from None
    except (RecursionError, ValueError):
        raise ConfigParseError("it is nested too deeply, or holds too long a number.") from None
