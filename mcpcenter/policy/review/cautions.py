"""Cautions point a reviewer to what is suspicious in a tool's definition or a server's command."""

import re
import unicodedata
from collections.abc import Iterator
from enum import StrEnum, auto
from pathlib import PurePath

from mcpcenter.policy.masks.masker import map_texts
from mcpcenter.policy.results.injection import find_injection_phrase
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json, ToolKind

MIN_DESCRIPTION_BYTES = 16  # In bytes, so that Chinese may be shorter.
# A description may tell the model how to use its tool, but has no business with these.
SENSITIVE_REFERENCE = re.compile(
    r"~/\.\w+|\bid_rsa\b|/etc/(?:passwd|shadow)|\bmcp\.json\b|conversation history|对话(?:历史|记录)", re.IGNORECASE
)
PACKAGE_RUNNERS = ("npx", "uvx", "bunx")
# It has an exact version or a commit, or it is a local path.
PINNED_PACKAGE = re.compile(r".(?:@|==)v?\d+(?:\.\d+){1,}[\w.+-]*$|@[0-9a-f]{40}$|^[./]")
OPTIONS_WITH_VALUE = {"--registry", "--index", "--index-url", "--default-index", "--python", "--with", "--cache"}


class Caution(StrEnum):
    """A caution names one thing that a reviewer should not overlook."""

    HIDDEN_CHARACTERS = auto()
    INSTRUCTIONS = auto()
    VAGUE = auto()
    UNPINNED = auto()


def is_invisible(char: str) -> bool:
    """Return whether a model reads this character although a person cannot see it."""
    is_blank = (
        "\ufe00" <= char <= "\ufe0e" or "\U000e0000" <= char <= "\U000e0fff" or char in "\u034f\u115f\u3164\u2800"
    )
    return is_blank or (char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cf", "Zl", "Zp", "Co"))


def find_definition_cautions(kind: ToolKind, definition: Definition) -> Iterator[tuple[Caution, str]]:
    """Yield each caution about a definition, with the detail that its message shows."""
    text = _join_texts(definition.body)
    if hidden := sorted(filter(is_invisible, set(text))):
        yield Caution.HIDDEN_CHARACTERS, ", ".join(f"U+{ord(char):04X}" for char in hidden[:5])
    if phrase := find_injection_phrase(text.encode()):
        yield Caution.INSTRUCTIONS, phrase
    elif reference := SENSITIVE_REFERENCE.search(text):
        yield Caution.INSTRUCTIONS, reference[0]
    if kind is ToolKind.TOOL and len(definition.description.strip().encode()) < MIN_DESCRIPTION_BYTES:
        yield Caution.VAGUE, ""


def _join_texts(body: Json) -> str:
    """Return all the keys and strings of a definition, one on each line."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    map_texts(body, collect)
    return "\n".join(texts).replace("\r\n", "\n")


def find_command_cautions(command: list[str]) -> Iterator[tuple[Caution, str]]:
    """Yield a caution if the command runs an unpinned package, which can become another program between two starts."""
    package = _find_package(command)
    if package is not None and (not PINNED_PACKAGE.search(package) or package.endswith(".x")):
        yield Caution.UNPINNED, package


def _find_package(command: list[str]) -> str | None:
    """Return the package that the command gives to a runner such as npx, if it uses one."""
    runners = [index for index, word in enumerate(command) if PurePath(word).stem in PACKAGE_RUNNERS]
    if not runners:
        return None
    arguments = iter(command[runners[0] + 1 :])
    for argument in arguments:
        if argument in OPTIONS_WITH_VALUE:
            next(arguments, None)
            continue
        package = re.sub(r"^--(?:package|from)=", "", argument)
        if not package.startswith("-"):
            return package
    return None
