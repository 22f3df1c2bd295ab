"""How a value is escaped where it stands inside JSON, XML, a URL, a shell line or a connection string."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, unquote


def _json(value: str, *, ascii_only: bool = False) -> str:
    return json.dumps(value, ensure_ascii=ascii_only)[1:-1]


def _backslashed(special: str) -> Callable[[str], str]:
    table = {ord(char): "\\" + char for char in special}
    return lambda value: value.translate(table)


def _doubled(char: str) -> Callable[[str], str]:
    return lambda value: value.replace(char, char * 2)


def _enclosed_if_needed(opening: str, closing: str) -> Callable[[str], str]:
    def enclose(value: str) -> str:
        is_needed = ";" in value or value != value.strip() or value.startswith(("'", '"', "{"))
        return opening + value.replace(closing, closing * 2) + closing if is_needed else value

    return enclose


def _shell_word(value: str) -> str:
    return re.sub(r"""[ \t"'\\$`;&|<>()]""", r"\\\g<0>", value).replace("\n", "'\n'")


# What may follow a secret's name in a reference, as in ${secret:NAME|json}.
ESCAPE_FILTERS: dict[str, Callable[[str], str]] = {
    "json": _json,
    "json-ascii": partial(_json, ascii_only=True),
    "json-slash": lambda value: _json(value, ascii_only=True).replace("/", "\\/"),
    "url": partial(quote, safe="", errors="surrogatepass"),
    "url-light": partial(quote, safe="!$'()*,;=:", errors="surrogatepass"),
    "shell": _shell_word,
    "shell-single": lambda value: value.replace("'", "'\\''"),
    "shell-double": _backslashed('"\\$`'),
    "backslash-single": _backslashed("'\\"),
    "backslash-double": _backslashed('"\\'),
    "ado": _enclosed_if_needed('"', '"'),
    "ado-single": _doubled("'"),
    "ado-double": _doubled('"'),
    "odbc": _enclosed_if_needed("{", "}"),
    "odbc-braces": _doubled("}"),
    "xml": lambda value: html.escape(value).replace("&#x27;", "&apos;"),
}


@dataclass(frozen=True, slots=True)
class Quoting:
    """One way of escaping: the filters that write it, most usual first, and how one escape is found and read."""

    filters: tuple[str, ...]
    escape: re.Pattern[str] = re.compile(r"(?!)")
    read: Callable[[str], str] = lambda escape: escape[-1]

    def decode(self, raw: str) -> tuple[str, list[int] | range]:
        """Return the text that `raw` stands for, and the offset in `raw` of each of its characters and of its end."""
        pieces: list[str] = []
        offsets: list[int] = []
        done = 0
        for found in self.escape.finditer(raw):
            char = self.read(found[0])
            if len(char) == 1:
                pieces += [raw[done : found.start()], char]
                offsets += range(done, found.start() + 1)
                done = found.end()
        if not pieces:
            return raw, range(len(raw) + 1)
        return "".join(pieces) + raw[done:], offsets + list(range(done, len(raw) + 1))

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
# Each of these tables goes by the quote that opens the value.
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
