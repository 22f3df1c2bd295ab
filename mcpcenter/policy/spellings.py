"""The forms in which a secret is recognised: as it is, escaped for JSON or a URL, and inside base64."""

import json
from base64 import b64encode
from urllib.parse import quote, unquote

import msgspec

URL_SAFE = str.maketrans("+/", "-_")
TRACE_LENGTH = 16


def escaped(text: str) -> str:
    """Return the text as it stands inside a JSON string."""
    return msgspec.json.encode(text).decode()[1:-1]


def plain_spellings(secret: str) -> set[str]:
    return {secret, escaped(secret), json.dumps(secret)[1:-1], quote(secret, safe=""), unquote(secret)}


def base64_cores(text: str) -> set[str]:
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


def traces_of(core: str) -> set[str]:
    """Return two pieces of a base64 core. One of them is whole even if the encoder has broken the line in it."""
    length = min(TRACE_LENGTH, len(core) // 2)
    return {core[:length], core[-length:]}
