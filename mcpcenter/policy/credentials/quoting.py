"""This module escapes and unescapes a value inside JSON, XML, a URL, a shell line or a connection string."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, unquote


def _escape_json(value: str, *, ascii_only: bool = False) -> str:
    return json.dumps(value, ensure_ascii=ascii_only)[1:-1]


def _make_backslash_filter(special: str) -> Callable[[str], str]:
    """Return a filter that puts a backslash before each of these characters."""
    table = {ord(char): "\\" + char for char in special}
    return lambda value: value.translate(table)


def _make_doubling_filter(char: str) -> Callable[[str], str]:
    """Return a filter that writes this character twice."""
    return lambda value: value.replace(char, char * 2)


def _make_enclosing_filter(opening: str, closing: str) -> Callable[[str], str]:
    """Return a filter that quotes a value only if a connection string would otherwise misread it."""

    def enclose(value: str) -> str:
        is_needed = ";" in value or value != value.strip() or value.startswith(("'", '"', "{"))
        return opening + value.replace(closing, closing * 2) + closing if is_needed else value

    return enclose


def _escape_shell_word(value: str) -> str:
    return re.sub(r"""[ \t"'\\$`;&|<>()]""", r"\\\g<0>", value).replace("\n", "'\n'")


# These may follow a secret's name in a reference, as in ${secret:NAME|json}.
ESCAPE_FILTERS: dict[str, Callable[[str], str]] = {
    "json": _escape_json,
    "json-ascii": partial(_escape_json, ascii_only=True),
    "json-slash": lambda value: _escape_json(value, ascii_only=True).replace("/", "\\/"),
    "url": partial(quote, safe="", errors="surrogatepass"),
    "url-light": partial(quote, safe="!$'()*,;=:", errors="surrogatepass"),
    "shell": _escape_shell_word,
    "shell-single": lambda value: value.replace("'", "'\\''"),
    "shell-double": _make_backslash_filter('"\\$`'),
    "backslash-single": _make_backslash_filter("'\\"),
    "backslash-double": _make_backslash_filter('"\\'),
    "ado": _make_enclosing_filter('"', '"'),
    "ado-single": _make_doubling_filter("'"),
    "ado-double": _make_doubling_filter('"'),
    "odbc": _make_enclosing_filter("{", "}"),
    "odbc-braces": _make_doubling_filter("}"),
    "xml": lambda value: html.escape(value).replace("&#x27;", "&apos;"),
}


@dataclass(frozen=True, slots=True)
class Quoting:
    """This is one way of escaping: the filters that write it, most usual first, and how to find and read an escape."""

    filters: tuple[str, ...]
    escape: re.Pattern[str] = re.compile(r"(?!)")
    read: Callable[[str], str] = lambda escape: escape[-1]

    def decode(self, raw: str) -> tuple[str, list[int] | range]:
        """Return the text that `raw` stands for, and the offset in `raw` of each of its characters and of its end."""
        pieces: list[str] = []
        offsets: list[int] = []
        position = 0
        for match in self.escape.finditer(raw):
            char = self.read(match[0])
            if len(char) == 1:
                pieces += [raw[position : match.start()], char]
                offsets += range(position, match.start() + 1)
                position = match.end()
        if not pieces:
            return raw, range(len(raw) + 1)
        return "".join(pieces) + raw[position:], offsets + list(range(position, len(raw) + 1))

    def find_filter(self, value: str, raw: str) -> str | None:
        """Return the filter that writes `value` exactly as `raw`, if there is one."""
        return next((name for name in self.filters if ESCAPE_FILTERS[name](value) == raw), None)


JSON = Quoting(
    ("json", "json-ascii", "json-slash"),
    re.compile(r'\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt]'),
    lambda escape: json.loads(f'"{escape}"'),
)
URL = Quoting(
    ("url", "url-light"),
    re.compile(r"%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3}", re.IGNORECASE),
    unquote,
)
XML = Quoting(("xml",), re.compile("&(?:amp|lt|gt|quot|apos);"), html.unescape)
# Each of these tables is keyed by the quote that opens the value.
SHELL = {
    "": Quoting(("shell",), re.compile(r"\\.")),
    "'": Quoting(("shell-single",), re.compile(r"'\\''")),
    '"': Quoting(("shell-double",), re.compile(r'\\["\\$`]')),
}
BACKSLASH = {
    "": SHELL[""],
    "'": Quoting(("backslash-single",), re.compile(r"\\['\\]")),
    '"': Quoting(("backslash-double",), re.compile(r'\\["\\]')),
}
ADO = {
    "": Quoting(("ado",)),
    "'": Quoting(("ado-single",), re.compile("''")),
    '"': Quoting(("ado-double",), re.compile('""')),
    "{": Quoting(("odbc-braces",), re.compile("}}")),
}
ODBC = ADO | {"": Quoting(("odbc",))}
