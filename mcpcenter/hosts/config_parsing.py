"""Parses a host's config file, or text that someone pasted, as JSON with comments or as TOML."""

import json
import re
import tomllib
from typing import Any

from mcpcenter.hosts import jsonc

MAX_CONFIG_BYTES = 16 << 20
CODE_FENCE_PATTERN = re.compile(r"^[ \t]*```[^\n]*\n(.*?)^[ \t]*```", re.DOTALL | re.MULTILINE)
TOML_START_PATTERN = re.compile(r"\s*(?:#[^\n]*\n\s*)*+(?:\[+[\w\"']|[\w.-]+\s*=)")


class ConfigParseError(Exception):
    """Says where and why a config cannot be read. It never quotes the file, which holds secrets."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {cause}" if line else cause)


def decode_config(content: bytes) -> str:
    """Return a file's text, whether it was saved as UTF-8, UTF-16 or UTF-32."""
    if len(content) > MAX_CONFIG_BYTES:
        raise ConfigParseError(f"the file is over the limit of {MAX_CONFIG_BYTES >> 20} MiB.")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ConfigParseError("this is not UTF-8 text. Save the file as UTF-8.", line) from None


def parse_documents(text: str) -> list[Any]:
    """Return the text's one document or, since a chat message may hold several, one for each code fence."""
    text = re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")
    fences = [fence for fence in CODE_FENCE_PATTERN.finditer(text) if _looks_like_config(fence[1])]
    if fences:
        return [_parse_fence(fence) for fence in fences]
    return [_parse_document(text)]


def _looks_like_config(text: str) -> bool:
    return bool(TOML_START_PATTERN.match(text)) or '":' in text


def _parse_fence(fence: re.Match[str]) -> Any:
    try:
        return _parse_document(fence[1])
    except ConfigParseError:
        # Only now are the lines above it counted, for the error: doing so for every fence takes quadratic time.
        lines_above = fence.string.count("\n", 0, fence.start(1))
        return _parse_document("\n" * lines_above + fence[1])


def _parse_document(text: str) -> Any:
    try:
        if TOML_START_PATTERN.match(text):
            return tomllib.loads(text)
        # Web pages and Chinese keyboards indent with these.
        text = re.sub(r"(?m)^[ \t\xa0\u3000]+", lambda indent: jsonc.blank_out(indent[0]), text)
        strict = jsonc.to_strict_json(text)
        if strict.lstrip().startswith('"'):  # The entries were copied without the braces around them.
            strict = jsonc.to_strict_json("{" + strict + "}")
        return json.loads(strict.rstrip() or "{}")
    except tomllib.TOMLDecodeError as error:
        raise ConfigParseError(f"this is not valid TOML: {error}.") from None
    except json.JSONDecodeError as error:
        is_cut_off = error.msg.startswith("Unterminated") or error.pos >= len(error.doc)
        cause = "the file is cut off." if is_cut_off else f"this is not valid JSON: {error.msg.removesuffix(' at')}."
        raise ConfigParseError(cause, error.lineno) from None
    except (RecursionError, ValueError):
        raise ConfigParseError("it is nested too deeply, or holds too long a number.") from None
