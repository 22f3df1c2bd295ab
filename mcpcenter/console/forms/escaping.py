"""Writing any text on one line of a form, in the shell's `$'…'` notation where it would not survive as it is.

Plain quotes are not used for this, because a typed value such as `"abc"` must keep its quotes.
"""

import re
import shlex

ESCAPED = r"\$'(?:[^'\\]|\\.)*+'"
ESCAPE = re.compile(r"\\(?:[\\'nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})")
# Other quotes are matched too, so that a `$'` inside them is left alone.
COMMAND_QUOTES = re.compile(rf"""(?P<escaped>{ESCAPED})|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+"|['"].*""", re.DOTALL)


def escaped(text: str) -> str:
    return "$'" + "".join(map(_escaped_character, text)) + "'"


def _escaped_character(char: str) -> str:
    if char in "\\'":
        return "\\" + char
    return char if char.isprintable() else char.encode("unicode_escape").decode()


def write(text: str) -> str:
    """Return the text as it is if `read` gives it back from a trimmed line, and otherwise escaped."""
    is_plain = text.isprintable() and text == text.strip() and not re.fullmatch(ESCAPED, text)
    return text if is_plain else escaped(text)


def read(written: str) -> str:
    if not re.fullmatch(ESCAPED, written):
        return written
    return ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), written[2:-1])


def write_command(words: list[str]) -> str:
    return " ".join(shlex.quote(word) if word.isprintable() else escaped(word) for word in words)


def read_command(line: str) -> list[str]:
    """Split a command line into its words. Raise ValueError if a quote is not closed."""
    plain = COMMAND_QUOTES.sub(lambda found: shlex.quote(read(found[0])) if found["escaped"] else found[0], line)
    return shlex.split(plain)
