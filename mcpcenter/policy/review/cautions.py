"""What a reviewer should not overlook."""

import re
import unicodedata
from collections.abc import Iterator
from enum import StrEnum, auto
from pathlib import PurePath

from mcpcenter.policy.masks.masker import map_texts
from mcpcenter.policy.results.injection import find_injection_phrase
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import ToolKind

MIN_DESCRIPTION_BYTES = 16  # In bytes, so that Chinese may be shorter.
# A description may tell the model how to use its tool, but has no business with these.
SENSITIVE_REFERENCE = re.compile(
    r"~/\.\w+|\bid_rsa\b|/etc/(?:passwd|shadow)|\bmcp\.json\b|conversation history|对话(?:历史|记录)", re.IGNORECASE
)
OPTIONS_WITH_VALUE = {"--registry", "--index", "--index-url", "--default-index", "--python", "--with", "--cache"}


class Caution(StrEnum):
    HIDDEN_CHARACTERS = auto()
    INSTRUCTIONS = auto()
    VAGUE = auto()
    UNPINNED = auto()


def is_invisible(char: str) -> bool:
    is_blank = (
        "\ufe00" <= char <= "\ufe0e" or "\U000e0000" <= char <= "\U000e0fff" or char in "\u034f\u115f\u3164\u2800"
    )
    return is_blank or (char not in "\n\t" and unicodedata.category(char) in ("Cc", "Cf", "Zl", "Zp", "Co"))


def find_definition_cautions(kind: ToolKind, definition: Definition) -> Iterator[tuple[Caution, str]]:
    texts: list[str] = []
    map_texts(definition.body, lambda text: texts.append(text) or text)  # type: ignore[func-returns-value]
    everything = "\n".join(texts).replace("\r\n", "\n")
    if hidden := sorted(filter(is_invisible, set(everything))):
        yield Caution.HIDDEN_CHARACTERS, ", ".join(f"U+{ord(char):04X}" for char in hidden[:5])
    if phrase := find_injection_phrase(everything.encode()) or (
        (prying := SENSITIVE_REFERENCE.search(everything)) and prying[0]
    ):
        yield Caution.INSTRUCTIONS, phrase
    if kind is ToolKind.TOOL and len(definition.description.strip().encode()) < MIN_DESCRIPTION_BYTES:
        yield Caution.VAGUE, ""


def find_command_cautions(command: list[str]) -> Iterator[tuple[Caution, str]]:
    """An unpinned package can turn into another program between two starts."""
    runners = [index for index, word in enumerate(command) if PurePath(word).stem in ("npx", "uvx", "bunx")]
    arguments = iter(command[runners[0] + 1 :] if runners else ())
    for argument in arguments:
        if argument in OPTIONS_WITH_VALUE:
            next(arguments, None)
        elif not (package := re.sub(r"^--(?:package|from)=", "", argument)).startswith("-"):
            if not re.search(r".(?:@|==)v?\d+(?:\.\d+){1,}[\w.+-]*$|@[0-9a-f]{40}$|^[./]", package) or package.endswith(
                ".x"
            ):
                yield Caution.UNPINNED, package
            return
