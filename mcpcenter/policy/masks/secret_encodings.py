"""A secret is recognized as it is, escaped, and inside base64. This module lists those encodings."""

import json
import re
from base64 import b64encode
from itertools import groupby
from urllib.parse import quote

import msgspec

from mcpcenter.policy.credentials.quoting import ESCAPE_FILTERS

URL_SAFE = str.maketrans("+/", "-_")
BASE64_MARKER_LENGTH = 16
MIN_MARKER_LENGTH = 3
MAX_MARKER_LENGTH = 64
PLAIN = re.compile(r"[A-Za-z0-9_.-]+")  # Nothing escapes these.
BACKSLASHES = r"\\{0,15}+"
# What stands for a character, after a backslash or by itself.
OTHER_FORMS = {
    " ": ["+"],
    "\n": ["n"],
    "\r": ["r"],
    "\t": ["t"],
    "&": ["&amp;"],
    "<": ["&lt;"],
    ">": ["&gt;"],
    '"': ["&quot;"],
    "'": ["&apos;"],
}


def escape_for_json(text: str) -> str:
    """Return the text as it stands inside a JSON string."""
    return msgspec.json.encode(text).decode()[1:-1]


def list_plain_encodings(secret: str) -> set[str]:
    """Return the secret as the center itself may write it into a server's settings."""
    return {secret, quote(secret), *(escape(secret) for escape in ESCAPE_FILTERS.values())}


def build_secret_expression(secret: str) -> str:
    """Return an expression for the secret, with each special character as it is or escaped, also several times over.

    Servers echo a secret through JSON, URLs, HTML, shells and SQL, and each library escapes other characters.
    """
    runs = ((char, len(list(same))) for char, same in groupby(secret))
    return "".join(_build_run_expression(char, count) for char, count in runs)


def _build_run_expression(char: str, count: int) -> str:
    """Return an expression for `count` repetitions of one character, in any escaping."""
    if PLAIN.fullmatch(char):
        return re.escape(char * count)
    units = char.encode("utf-16-be").hex(" ", 2).split()
    encoded = char.encode()
    coded = [
        "".join(rf"{BACKSLASHES}u{unit}" for unit in units),
        "".join(f"%(?:25)?{byte:02x}" for byte in encoded),
        "".join(rf"{BACKSLASHES}x{byte:02x}" for byte in encoded),
        f"&#0*{ord(char)};|&#x0*{ord(char):x};",
    ]
    literal = [*OTHER_FORMS.get(char, ()), char]
    if not char.isascii():  # UTF-8 that was read as Latin-1, as in an HTTP header.
        coded.append("".join(rf"(?:{re.escape(chr(byte))}|{BACKSLASHES}u{byte:04x})" for byte in encoded))
    if char == "\n":  # A shell puts quotes around it.
        coded.append(rf"'{BACKSLASHES}[n\n]'")
    forms = "|".join([f"(?i:{'|'.join(coded)})", *(BACKSLASHES + re.escape(form) for form in literal if form != "\\")])
    if char == "\\":  # The backslashes that escape it cannot be told from it.
        return rf"(?:(?:{forms}){{{count}}}|\\{{{count},{count * 16}}}+)"
    # Quotes and braces are escaped by doubling, and a shell writes a quote as three.
    return f"(?:{forms}){{{count},{count * 3}}}" if char in "'\"}" else f"(?:{forms}){{{count}}}"


def list_plain_markers(secret: str) -> set[str]:
    """Return texts of which one is there whenever the secret is, however it is escaped."""
    longest = max(PLAIN.findall(secret), key=len, default="")
    if len(longest) >= MIN_MARKER_LENGTH:
        return {longest[:MAX_MARKER_LENGTH]}
    misread = secret.encode().decode("latin-1")
    return {
        form[:MAX_MARKER_LENGTH]
        for text in (*list_plain_encodings(secret), misread)
        for form in (text, json.dumps(text)[1:-1])
    }


def list_base64_cores(text: str) -> set[str]:
    """Return base64 that appears wherever the text is encoded together with something else.

    Base64 works in groups of three bytes, so there is one form for each place in a group at which the text can begin.
    The characters at its two ends also depend on the neighbouring bytes, and are left out.
    """
    # HTTP's Basic scheme is often written in Latin-1.
    encodings = ("utf-8", "latin-1") if max(text, default="") <= "\xff" else ("utf-8",)
    cores = set()
    for data in {text.encode(encoding) for encoding in encodings}:
        for shift in range(3):
            encoded = b64encode(bytes(shift) + data).decode()
            core = encoded[(shift * 8 + 5) // 6 : (shift + len(data)) * 8 // 6]
            cores |= {core, core.translate(URL_SAFE)}
    return cores


def list_base64_markers(core: str) -> set[str]:
    """Return two pieces of a base64 core. One of them is whole even if the encoder has broken the line in it."""
    length = min(BASE64_MARKER_LENGTH, len(core) // 2)
    return {core[:length], core[-length:]}
