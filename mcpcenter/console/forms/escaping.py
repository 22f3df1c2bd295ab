"""This module writes any text on one line of a form, in the shell's `$'…'` notation where it would not survive as is.

Plain quotes are not used for this, because a typed value such as `"abc"` must keep its quotes.
"""

import re
import shlex

ESCAPED_TEXT = r"\$'(?:[^'\\]|\\.)*+'"
ESCAPE_SEQUENCE = re.compile(r"\\(?:[\\'nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})")
# Other quotes are matched too, so that a `$'` inside them is left alone.
COMMAND_QUOTES = re.compile(rf"""(?P<escaped>{ESCAPED_TEXT})|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+"|['"].*""", re.DOTALL)


def escape(text: str) -> str:
    """Return the text in `$'…'` notation."""
    return "$'" + "".join(map(_escape_character, text)) + "'"


def _escape_character(char: str) -> str:
    if char in "\\'":
        return "\\" + char
    return char if char.isprintable() else char.encode("unicode_escape").decode()


def escape_if_needed(text: str) -> str:
    """Return the text as it is if `unescape` gives it back from a trimmed line, and otherwise escaped."""
    is_plain = text.isprintable() and text == text.strip() and not re.fullmatch(ESCAPED_TEXT, text)
    return text if is_plain else escape(text)


def unescape(typed: str) -> str:
    """Return the text that a value in `$'…'` notation stands for. Any other value is returned as it is."""
    if not re.fullmatch(ESCAPED_TEXT, typed):
        return typed
    return ESCAPE_SEQUENCE.sub(lambda sequence: sequence[0].encode().decode("unicode_escape"), typed[2:-1])


def join_command(words: list[str]) -> str:
    """Return the command line that `split_command` splits into these words."""
    return " ".join(shlex.quote(word) if word.isprintable() else escape(word) for word in words)


def split_command(line: str) -> list[str]:
    """Split a command line into its words. Raise ValueError if a quote is not closed."""
    return shlex.split(COMMAND_QUOTES.sub(_requote_for_shlex, line))


def _requote_for_shlex(quoted: re.Match[str]) -> str:
    return shlex.quote(unescape(quoted[0])) if quoted["escaped"] else quoted[0]
