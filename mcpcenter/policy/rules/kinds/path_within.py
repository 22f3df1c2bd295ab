"""A `path_within` rule passes a path that lies within one of its folders, however a server might read the path."""

import posixpath
import re
from urllib.parse import unquote

from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop

OUTSIDE = "outside"

WINDOWS_ROOT = re.compile(r"[A-Za-z]:|[\\/]{2}[^\\/]")
FILE_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/)[^?#]*)", re.IGNORECASE)
SCHEME = re.compile(r"[A-Za-z][\w+.-]+:")
# Windows drops trailing dots and spaces, so `.. ` names the parent folder too.
PADDED_PARENT = re.compile(r"(?:^|/)\.\.[. ]+(?:/|$)")


def _normalize(path: str) -> str | None:
    """Return the path without `.`, `..` and repeated separators, or None if it is unclear where it leads."""
    if WINDOWS_ROOT.match(path):
        return _normalize_windows_path(path.replace("\\", "/"))
    if path.startswith("~") or SCHEME.match(path):
        return None
    return posixpath.normpath(re.sub(r"^/+", "/", path))


def _normalize_windows_path(path: str) -> str | None:
    drive = path[:2]
    rest = path[2:]
    if drive == "//":  # `..` cannot leave the server and share, so they count as the drive.
        *share, rest = [*rest.split("/", 2), ""][:3]
        drive += "/".join(share)
        rest = "/" + rest
    if not rest.startswith("/") or PADDED_PARENT.search(rest):
        return None
    return (drive + posixpath.normpath("/" + rest.lstrip("/"))).lower()


def _convert_file_uri(text: str) -> str:
    """Return the path in a `file:` URI, or any other text as it is."""
    uri = FILE_URI.fullmatch(text)
    return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(uri[1])) if uri else text


def _list_interpretations(text: str) -> set[str]:
    """Return each path that a server could read. Servers differ in whether they trim, decode and split at `\\`."""
    paths = {_convert_file_uri(text)}
    for interpret in (str.strip, unquote, lambda path: path.replace("\\", "/")):
        paths |= set(map(interpret, paths))
    return paths


def _is_within(path: str, folder: str) -> bool:
    if folder == ".":
        return not (path.startswith(("/", "../")) or WINDOWS_ROOT.match(path) or path == "..")
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _build_check(folders: list[str]) -> RuleCheck:
    roots = []
    for folder in folders:
        root = _normalize(_convert_file_uri(folder))
        if root is None or root.startswith(".."):
            raise ValueError(folder)
        roots.append(root)
    outside = Violation(OUTSIDE, ", ".join(folders))

    def check(text: str) -> Violation | None:
        if not text or (not text.isprintable() and re.search(r"[\x00-\x1f]", text)):
            return outside
        for path in map(_normalize, _list_interpretations(text)):
            if path is None or not any(_is_within(path, root) for root in roots):
                return outside
        return None

    return check


KIND = RuleKind(
    name="path_within",
    label=gettext_noop("A path within folders"),
    settings={
        "folders": Setting(
            list[str],
            gettext_noop("Folders"),
            gettext_noop("Such as /srv/repo or C:\\work. A rule cannot see symlinks on the server."),
        )
    },
    build_check=_build_check,
    messages={OUTSIDE: gettext_noop('"%(argument)s" must be a path within %(detail)s.')},
    position=10,
)
