"""This module splits a text into its values, however JSON, XML, URLs, pairs and shell lines are nested in it.

Each level of nesting reads its text a fixed number of times, and the depth is bounded, so the time is linear.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mcpcenter.policy.credentials import quoting
from mcpcenter.policy.credentials.detection import KNOWN_TOKEN, ORDINARY_OPTION, UUID, is_credential, is_random
from mcpcenter.policy.credentials.name_hints import NameHint, classify_name
from mcpcenter.policy.credentials.quoting import Quoting

MAX_DEPTH = 8
MAX_LOGIN_LENGTH = 1024
CREDENTIAL_HINTS = (NameHint.CREDENTIAL, NameHint.AUTH, NameHint.LIKELY)
# Callers write this over references and placeholders, which then read as plain words that no syntax splits.
FILLER = "_"
NAME = r"[^\W\d][\w.-]{0,79}+"
SPACED_NAME = r"[^\W\d][\w. -]{0,79}+"
OPTION = re.compile(r"--?[^\W\d][\w.-]{0,79}|/[cCkK]")
SHELL_OPTION = re.compile(r"-[a-z]?c")
WINDOWS_SHELL_OPTION = re.compile(r"/[ck]|-command", re.IGNORECASE)
SCHEME = re.compile(r"(?i:bearer|basic|token|api-?key|bot|ssws) +(?=\S+\Z)")
PHRASE = re.compile(r"(?!(?i:bearer))\S+ +(?:[A-Z]?[a-z]+|.{1,7})")  # As in "Basic plan".
ASSIGNMENT = re.compile(rf"((?:--?|/|\$env:)?{NAME})(?:=(?!=)| = )")
# Also an option such as /password:VALUE, but not a mount such as /secrets:/secrets.
HEADER_LINE = re.compile(rf"((?:--?|/(?!{NAME}:/))?{NAME})(?:[:：](?!//|\\) *)")
ATTACHED_PASSWORD = re.compile(r"-p(?=[^=]*\Z)(?![a-z-]*\Z)")
COMMAND_LINE = re.compile(rf"\s(?:--?[A-Za-z]|{NAME}=|[a-z+]{{2,20}}://)")
WORD = re.compile(r"""(?:[^\s"'\\;&|]++|\\.?|"(?:[^"\\]++|\\.)*+"?|'[^']*+'?)++""", re.DOTALL)
QUOTED_WORD = re.compile(
    r"""(?P<lead>[^\s"'\\]*+)(?:"(?P<double>(?:[^"\\]++|\\.)*+)"|'(?P<single>(?:[^'\\]++|'\\''|\\'(?!\Z)|\\)*+)')""",
    re.DOTALL,
)
JSON_START = re.compile(r"""\s*+(?:\{\s*+(?:["']|\w++\s*:)|\[\s*+["'{\[])""")
JSON_TOKEN = re.compile(
    r"""(?:"(?P<double>(?:[^"\\]++|\\.)*+)"?|'(?P<single>(?:[^'\\]++|\\.)*+)'?|(?P<bare>[^\s"'{}\[\],:]++))"""
    r"(?P<colon>\s*+:)?|(?P<bracket>[{}\[\]])",
    re.DOTALL,
)
XML_START = re.compile(r"<[?!A-Za-z][^<>]*+>(?=.*(?:</|/>))|<[A-Za-z][^<>]*/>", re.DOTALL)
XML_ELEMENT = re.compile(
    r"<(?:\w++:)?(?P<tag>[\w.-]++)(?P<attributes>[^<>]*+)>\s*+"
    r"(?:<!\[CDATA\[(?P<literal>(?:[^\]]++|\](?!\]>))*+)|(?P<content>[^<]*+))"
)
XML_ATTRIBUTE = re.compile(rf"""(?<=[\s:])(?P<name>{NAME})\s*+=\s*+(?P<quoted>"[^"]*+"|'[^']*+')""")
URL_START = re.compile(r"[A-Za-z][\w+.:-]{0,40}://")
URL_SECTIONS = re.compile(
    r"(?:(?P<user>[^/?#:;]{0,256})(?::(?!\d++(?:[/?;,]|\Z))(?P<password>[^/]*|[^@]*+))?@)?"
    r"(?P<host>[^/?#;@]*+)(?P<path>/[^?#;]*+)?(?P<rest>[?#;].*)?",
    re.DOTALL,
)
QUERY_PAIR = re.compile(r"[?&#]([^=&#?]++)=([^&#]*+)")
OPAQUE_SEGMENT = re.compile(r"(?=(?:[A-Za-z_=-]*+\d){2})(?![\w=-]*(?:[-_][a-z]{3,}+){2})[A-Za-z0-9_=-]{24,}")
COLLECTIONS = re.compile(r"(?:project|tenant|workspace|org|organization|account|team|commit|tree|blob|archive)s?")
# As in user:password@tcp(host)/db, and Oracle's user/password@host:1521/service.
LOGIN = re.compile(
    r"(?!mailto:|sips?:|npm:)(?:jdbc:oracle:\w+:)?(?P<user>[\w.-]++)(?::(?=\S+@[\w(\[])|/(?=[^\s/]+@(?://|\(|[\w.-]++[:/]\w)))"
    r"(?P<password>\S+)@(?!sha256:|v?\d+\.\d+(?:\.\d+)?\Z|latest\Z)(?P<host>[^@\s]+)"
)
USER_OPTIONS = ("-u", "--user", "--proxy-user")
USER_AND_PASSWORD = re.compile(r"(?P<user>[^\s:]+):(?!\d+\Z)(?P<password>.+)")
SEPARATORS = {separator: re.compile(rf"{separator}\s*+(?={SPACED_NAME}=)") for separator in ";,&"}
NEXT_URL = re.compile(r"[,;|](?=[a-z+]{2,20}://)")
NEXT_HEADER = re.compile(r"[,;] *+(?=[A-Z][\w-]{1,79}+: )")
CONNECTION_PAIR = re.compile(
    rf"""\s*+(?:(?P<name>{SPACED_NAME})=[ ]*+)?"""
    r"""(?:(?P<quoted>"(?:[^"]|"")*+"|'(?:[^']|'')*+'|\{(?:[^{}]|\}\}|(?<![= ])\{)*+\})(?=\s*+(?:;|\Z))"""
    rf"""|(?P<bare>(?:[^;]++|;(?!\s*+(?:{SPACED_NAME}=|\Z)))*+))\s*+;?"""
)
ODBC_MARK = re.compile(r"driver=|dsn=|jdbc:", re.IGNORECASE)


class TextPart(NamedTuple):
    """A part is a value within a text. Escaping `text` with `filters` gives exactly the span from `start` to `end`."""

    start: int
    end: int
    text: str
    is_credential: bool
    path: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    is_exact: bool = True  # False if no filter escapes it as it was typed, so that `text` still has its escapes.


def split_text(name: str, text: str, depth: int = 0) -> Iterable[TextPart]:
    """Return the values in the text of the header, variable or option `name`, in order and without overlaps."""
    if not text:
        return ()
    hint = classify_name(name)
    trimmed = text.strip()
    indent = len(text) - len(text.lstrip())
    scheme = SCHEME.match(trimmed)
    if scheme and (hint in (NameHint.CREDENTIAL, NameHint.AUTH) or not PHRASE.fullmatch(trimmed)):
        return [_make_whole_part("token", trimmed[scheme.end() :], indent + scheme.end())]
    # A credential is kept whole, unless it is a structure of which a part is a reference already.
    is_whole = hint is NameHint.CREDENTIAL and not (FILLER * 4 in text and (JSON_START.match(text) or ";" in text))
    if is_whole or depth > MAX_DEPTH or trimmed.startswith("-----BEGIN"):
        return [_make_whole_part(name, text)]
    inner = _split_structure(name, trimmed, depth + 1)
    return [_make_whole_part(name, text)] if inner is None else _shift_parts(indent, "", inner)


def _make_whole_part(name: str, text: str, start: int = 0) -> TextPart:
    """Return the whole text as one part, which begins at `start`."""
    return TextPart(start, start + len(text), text, is_credential(name, text))


def _split_structure(name: str, text: str, depth: int) -> Iterable[TextPart] | None:
    """Return the parts of a structured text, or None if it is a single value."""
    if JSON_START.match(text):
        return _split_json(name, text, depth)
    if XML_START.match(text):
        return _split_xml(text, depth)
    if " " in text and SHELL_OPTION.fullmatch(name):
        return _split_command_line(text, quoting.SHELL, depth)
    if " " in text and WINDOWS_SHELL_OPTION.fullmatch(name):
        return _split_command_line(text, {}, depth)
    if "\n" in text.strip() and "PRIVATE KEY" not in text:
        return _split_lines(text, depth)
    url = URL_START.match(text)
    if url and not re.match(r"[^\s;]*+\s", text):
        return _split_list(text, NEXT_URL, depth) if NEXT_URL.search(text) else _split_url(text, url.end(), depth)
    if classify_name(name) in (NameHint.AUTH, NameHint.LIKELY) and not re.search(r"=[^=]", text):
        return None
    login = USER_AND_PASSWORD.fullmatch(text) if name in USER_OPTIONS else None
    if login:
        return _split_login(login)
    return _split_named_values(name, text, depth)


def _split_lines(text: str, depth: int) -> Iterator[TextPart]:
    for line in re.finditer(r"\S(?:[^\r\n]*\S)?", text):
        yield from _shift_parts(line.start(), "", split_text("", line[0], depth))


def _split_named_values(name: str, text: str, depth: int) -> Iterable[TextPart] | None:
    """Return the parts of assignments, headers, logins or a command line, or None if the text is none of these."""
    assignment = ASSIGNMENT.match(text)
    if assignment and (_is_token(assignment[1]) or assignment.end() == len(text)):  # It is base64 with its padding.
        return None
    is_one_pair = assignment and (name in ("-e", "--env") or (text.startswith("-") and " -" not in text))
    if not is_one_pair:
        header = HEADER_LINE.match(text)
        if header and _is_header_line(header, text):
            if NEXT_HEADER.search(text):
                return _split_list(text, NEXT_HEADER, depth)
            return _split_value_after(header, text, depth)
        if SEPARATORS[";"].search(text) or (assignment and text.rstrip().endswith(";")):
            return _split_connection_string(text, depth)
        login = LOGIN.fullmatch(text) if len(text) <= MAX_LOGIN_LENGTH else None
        if login:
            return _split_login(login)
        if COMMAND_LINE.search(text) and not (SEPARATORS[","].search(text) and " -" not in text):
            return _split_command_line(text, quoting.BACKSLASH, depth)
        for separator in SEPARATORS.values():
            if separator.search(text):
                return _split_list(text, separator, depth)
    if assignment:
        return _split_value_after(assignment, text, depth)
    if ATTACHED_PASSWORD.match(text):
        return _shift_parts(2, "-p", [_make_whole_part("-p", text[2:])])
    return None


def _is_token(name: str) -> bool:
    """Return whether what stands in the place of a name is itself a credential."""
    return bool(KNOWN_TOKEN.search(name)) or is_random(name)


def _is_header_line(header: re.Match[str], text: str) -> bool:
    """Return whether the word before the colon is the name of a header, and not part of a value such as host:port."""
    if header.end() == len(text) or _is_token(header[1]):
        return False
    suggests_credential = classify_name(header[1]) in CREDENTIAL_HINTS
    return suggests_credential or header[0].endswith(" ") or header[1].lower().startswith("x-")


def _split_value_after(named: re.Match[str], text: str, depth: int) -> Iterable[TextPart]:
    """Return the parts of the value that follows a name, which may stand in quotes as in an env file."""
    value = text[named.end() :]
    is_quoted = len(value) > 2 and value[0] == value[-1] and value[0] in "\"'"
    inner = split_text(named[1], value[1:-1] if is_quoted else value, depth)
    return _shift_parts(named.end() + is_quoted, named[1], inner)


def _shift_parts(offset: int, label: str, parts: Iterable[TextPart]) -> Iterator[TextPart]:
    """Place the parts of an inner text in the text around it, by moving them and putting `label` before their paths."""
    path = (label[:80],) if label else ()
    for part in parts:
        yield part._replace(start=part.start + offset, end=part.end + offset, path=path + part.path)


def _split_escaped(name: str, raw: str, style: Quoting | None, depth: int) -> Iterator[TextPart]:
    """Return the parts of an escaped text, each with the filter that escapes it again."""
    if style is None:
        yield from split_text(name, raw, depth)
        return
    text, offsets = style.decode(raw)
    for part in split_text(name, text, depth):
        start = offsets[part.start]
        end = offsets[part.end]
        if escape_filter := style.find_filter(text[part.start : part.end], raw[start:end]):
            yield part._replace(start=start, end=end, filters=(*part.filters, escape_filter))
        else:
            # URLs are spelled too freely for that to matter: their secret is stored as it was spelled.
            yield part._replace(start=start, end=end, text=raw[start:end], filters=(), is_exact=style is quoting.URL)


class ArgumentNamer:
    """This tells, for the arguments of one command in turn, which option each is the value of."""

    def __init__(self) -> None:
        self._option = ""

    def find_option(self, argument: str) -> str | None:
        """Return the option whose value the argument may be, "" if there is none, or None if it is only an option."""
        option = self._option
        self._option = ""
        if not OPTION.fullmatch(argument) or _is_token(argument) or ATTACHED_PASSWORD.match(argument):
            return "" if argument.startswith("--") and ASSIGNMENT.match(argument) else option
        # A value can begin with a hyphen too. In doubt it counts as both, so that a person can call it a secret.
        if not (option and is_credential(option, argument)):
            self._option = argument
        may_be_value = classify_name(option) in CREDENTIAL_HINTS or not ORDINARY_OPTION.fullmatch(argument)
        return option if option and may_be_value else None


def _split_command_line(text: str, styles: dict[str, Quoting], depth: int) -> Iterator[TextPart]:
    """Yield the parts of a command line. `styles` holds the escaping inside each kind of quote."""
    namer = ArgumentNamer()
    for word in WORD.finditer(text):
        name = namer.find_option(word[0])
        if name is None:
            continue
        start = word.start()
        raw = word[0]
        quote = ""
        quoted = QUOTED_WORD.fullmatch(raw)
        if quoted and (not quoted["lead"] or ASSIGNMENT.fullmatch(quoted["lead"])):
            group = "single" if quoted["double"] is None else "double"
            quote = raw[-1]
            start += quoted.start(group)
            raw = quoted[group]
            name = quoted["lead"][:-1] or name
        elif classify_name(name) is NameHint.NONE:
            assignment = ASSIGNMENT.match(raw)
            if assignment and not _is_token(assignment[1]):
                start += assignment.end()
                raw = raw[assignment.end() :]
                name = assignment[1]
        yield from _shift_parts(start, name, _split_escaped(name, raw, styles.get(quote), depth))


def _split_json(name: str, text: str, depth: int) -> Iterator[TextPart]:
    """Yield the parts of JSON. It is read leniently, since people also write single quotes and bare keys."""
    outer: list[tuple[str, str]] = []  # Each open bracket, with the key that it stands under.
    key = previous = ""
    namer = ArgumentNamer()
    position = 0
    for token in JSON_TOKEN.finditer(text):
        if bracket := token["bracket"]:
            if bracket in "{[":
                outer.append((bracket, key))
            elif outer:
                key = outer.pop()[1]
            previous = ""
            namer = ArgumentNamer()
            position = 0
            continue
        group = next(group for group in ("double", "single", "bare") if token[group] is not None)
        raw = token[group]
        style = {"double": quoting.JSON, "single": quoting.BACKSLASH["'"]}.get(group)
        if token["colon"]:
            is_secret_key = bool(KNOWN_TOKEN.search(raw))
            key = "" if is_secret_key else quoting.JSON.decode(raw[:480])[0]
            if is_secret_key:
                yield from _shift_parts(token.start(group), "", _split_escaped("", raw, style, depth))
            continue
        container, parent = outer[-1] if outer else ("", "")
        value_name = key or name
        if container == "[":
            position += 1
            # As in [["Authorization", "…"]].
            is_second_of_inner_list = position == 2 and len(outer) > 1 and outer[-2][0] == "["
            is_in_pair = is_second_of_inner_list and classify_name(previous) in CREDENTIAL_HINTS
            value_name = namer.find_option(raw) or (previous if is_in_pair else value_name)
        elif key.lower() == "value":  # As in {"name": "Authorization", "value": "…"}.
            value_name = previous or parent
        previous = raw[:80]
        yield from _shift_parts(token.start(group), key, _split_escaped(value_name, raw, style, depth))


def _split_xml(text: str, depth: int) -> Iterator[TextPart]:
    for element in XML_ELEMENT.finditer(text):
        attributes = list(XML_ATTRIBUTE.finditer(text, *element.span("attributes")))
        # As in <add key="ApiKey" value="…"/> and <property name="password">…</property>.
        labels = (each["quoted"][1:-1] for each in attributes if each["name"] in ("name", "key"))
        label = next((label for label in labels if not _is_token(label)), element["tag"])
        for attribute in attributes:
            name = label if attribute["name"] == "value" else attribute["name"]
            raw = attribute["quoted"][1:-1]
            yield from _shift_parts(attribute.start("quoted") + 1, name, _split_escaped(name, raw, quoting.XML, depth))
        name = element["tag"] if classify_name(element["tag"]) in CREDENTIAL_HINTS else label
        if element["literal"]:
            yield from _shift_parts(element.start("literal"), name, split_text(name, element["literal"], depth))
        elif content := (element["content"] or "").rstrip():
            yield from _shift_parts(element.start("content"), name, _split_escaped(name, content, quoting.XML, depth))


def _split_url(text: str, start: int, depth: int) -> Iterator[TextPart]:
    """Yield the parts of a URL whose scheme ends at `start`."""
    url = URL_SECTIONS.fullmatch(text, start)
    if url is None:
        yield _make_whole_part("", text)
        return
    if url["user"]:
        yield from _shift_parts(url.start("user"), "user", _split_escaped("", url["user"], quoting.URL, MAX_DEPTH + 1))
    if url["password"]:
        yield from _shift_parts(
            url.start("password"), "password", _split_escaped("password", url["password"], quoting.URL, depth)
        )
    if url["host"]:
        yield TextPart(*url.span("host"), url["host"], False, ("host",))
    yield from _shift_parts(url.start("path"), "path", _split_url_path(url["path"] or "", text[:start]))
    rest = url["rest"] or ""
    if rest.startswith(";"):
        yield from _shift_parts(url.start("rest") + 1, "", _split_connection_string(rest[1:], depth, quoting.ODBC))
        return
    for pair in QUERY_PAIR.finditer(rest):
        name = "" if _is_token(pair[1]) else pair[1]
        yield from _shift_parts(
            url.start("rest") + pair.start(2), name, _split_escaped(name, pair[2], quoting.URL, depth)
        )


def _split_url_path(path: str, scheme: str) -> Iterator[TextPart]:
    """Yield a path's segments. An opaque one is a credential, since knowing such a web address is often enough."""
    previous = ""
    for segment in re.finditer(r"[^/]+", path):
        text = segment[0]
        is_opaque = scheme.startswith(("http", "ws")) and OPAQUE_SEGMENT.fullmatch(text[:256])
        is_identifier = COLLECTIONS.fullmatch(previous) and (UUID.fullmatch(text) or re.fullmatch("[0-9a-f]+", text))
        is_secret = KNOWN_TOKEN.search(text.removeprefix("bot")) or (is_opaque and not is_identifier)
        yield TextPart(*segment.span(), text, bool(is_secret))
        previous = text


def _split_login(login: re.Match[str]) -> Iterator[TextPart]:
    for group in login.groupdict():
        yield from _shift_parts(login.start(group), group, [_make_whole_part(group, login[group])])


def _split_connection_string(text: str, depth: int, styles: dict[str, Quoting] | None = None) -> Iterator[TextPart]:
    """Yield the parts of an ADO or ODBC connection string, such as `Server=db;Password=x`."""
    styles = styles or (quoting.ODBC if ODBC_MARK.search(text) else quoting.ADO)
    for pair in CONNECTION_PAIR.finditer(text):
        name = (pair["name"] or "").strip()
        if quoted := pair["quoted"]:
            yield from _shift_parts(
                pair.start("quoted") + 1, name, _split_escaped(name, quoted[1:-1], styles[quoted[0]], depth)
            )
        else:
            yield from _shift_parts(
                pair.start("bare"), name, _split_escaped(name, pair["bare"].rstrip(), styles[""], depth)
            )


def _split_list(text: str, separator: re.Pattern[str], depth: int) -> Iterator[TextPart]:
    start = 0
    for match in separator.finditer(text):
        yield from _shift_parts(start, "", split_text("", text[start : match.start()], depth))
        start = match.end()
    yield from _shift_parts(start, "", split_text("", text[start:], depth))
