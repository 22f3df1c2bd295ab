"""Whether a path lies within a folder, however a server might read it."""

import posixpath
import re
from urllib.parse import unquote

from mcpcenter.policy.rules.violations import RuleCheck, Violation, ViolationCode

WINDOWS = re.compile(r"[A-Za-z]:|[\\/]{2}[^\\/]")
FILE_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/)[^?#]*)", re.IGNORECASE)
SCHEME = re.compile(r"[A-Za-z][\w+.-]+:")
# Windows drops trailing dots and spaces, so `.. ` climbs too.
ODD_DOTS = re.compile(r"(?:^|/)\.\.[. ]+(?:/|$)")


def _normal(path: str) -> str | None:
    if WINDOWS.match(path):
        drive, rest = path[:2].replace("\\", "/"), path[2:].replace("\\", "/")
        if drive == "//":  # The server and share cannot be climbed out of.
            *share, rest = [*rest.split("/", 2), ""][:3]
            drive, rest = drive + "/".join(share), "/" + rest
        if not rest.startswith("/") or ODD_DOTS.search(rest):
            return None
        return (drive + posixpath.normpath("/" + rest.lstrip("/"))).lower()
    if path.startswith("~") or SCHEME.match(path):
        return None
    return posixpath.normpath(re.sub(r"^/+", "/", path))


def _from_uri(path: str) -> str:
    uri = FILE_URI.fullmatch(path)
    return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(uri[1])) if uri else path


def _is_within(path: str | None, folder: str) -> bool:
    if path is None:
        return False
    if folder == ".":
        return not (path.startswith(("/", "../")) or WINDOWS.match(path) or path == "..")
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within(folders: list[str]) -> RuleCheck:
    roots = [_normal(_from_uri(folder)) for folder in folders]
    if odd := [folder for folder, root in zip(folders, roots, strict=True) if root is None or root.startswith("..")]:
        raise ValueError(odd[0])
    outside = Violation(ViolationCode.OUTSIDE, ", ".join(folders))

    def check(text: str) -> Violation | None:
        if not text or (not text.isprintable() and re.search(r"[\x00-\x1f]", text)):
            return outside
        # Servers differ in whether they trim, decode and take `\` for a separator. Every reading must stay within.
        readings = {_from_uri(text)}
        for read in (str.strip, unquote, lambda path: path.replace("\\", "/")):
            readings |= set(map(read, readings))
        is_inside = all(any(_is_within(_normal(path), root or "") for root in roots) for path in readings)
        return None if is_inside else outside

    return check
