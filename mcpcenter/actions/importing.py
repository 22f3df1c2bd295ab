"""Registering the servers that hosts' files define. Nothing is started or contacted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import recording
from mcpcenter.actions import edits
from mcpcenter.actions.trial import rolled_back
from mcpcenter.hosts.documents import Unreadable
from mcpcenter.hosts.entries import Entry, read_entries
from mcpcenter.hosts.host import is_centers_own
from mcpcenter.models import Secret, Server
from mcpcenter.models.base import is_storable
from mcpcenter.policy.credentials import (
    PLACEHOLDER,
    REFERENCE,
    is_web_url,
    lift_from_command,
    lift_from_url,
    lift_from_value,
)
from mcpcenter.policy.names import RESERVED_SERVERS, numbered, words
from mcpcenter.policy.words import Json
from mcpcenter.queries.access import require
from mcpcenter.queries.actor import Actor

HIDDEN = "SECRET"
LONGEST_SLUG = 20
FILLER = {"mcp", "server", "example", "com", "www"}


@dataclass(frozen=True, slots=True)
class Imported:
    entry: Entry  # With its secrets hidden.
    slug: str = ""
    is_new: bool = False
    note: str = ""

    def described(self) -> Json:
        entry = self.entry
        address = {"url": entry.url} if entry.url else {"command": entry.command}
        return {"name": entry.name, "transport": entry.transport, **address, "enabled": entry.enabled}


def entries_in(text: str) -> list[Entry]:
    if not (entries := read_entries(text)):
        raise Unreadable(_("it defines no MCP servers."))
    return entries


def import_entries(entries: Iterable[Entry], *, dry_run: bool, by: Actor) -> list[Imported]:
    require(by, "add", Server)

    def register_all() -> list[Imported]:
        with recording():
            servers = Server.objects.all()
            known, taken = {_identity(server): server.slug for server in servers}, set(map(str, servers))
            return [_register(entry, known, taken, by) for entry in entries]

    return rolled_back(register_all) if dry_run else register_all()


def _hidden(source: Entry | Server) -> Json:
    def hide(label: str, value: str) -> str:
        return HIDDEN

    return {
        "url": lift_from_url(source.url, hide),
        "command": lift_from_command(source.command, hide),
        "headers": {name: lift_from_value(name, value, hide) for name, value in sorted(source.headers.items())},
        "env": {name: lift_from_value(name, value, hide) for name, value in sorted(source.env.items())},
    }


def _identity(server: Server) -> str:
    """The same for one server, whoever's credential it is given with."""
    parts = _hidden(server)
    parts["headers"] = {
        name: value for name, value in parts["headers"].items() if HIDDEN not in REFERENCE.sub(HIDDEN, value)
    }
    return REFERENCE.sub(HIDDEN, repr(parts))


def _register(entry: Entry, known: dict[str, str], taken: set[str], by: Actor) -> Imported:
    shown = replace(entry, **_hidden(entry))
    if entry.url.startswith(settings.PUBLIC_URL + "/") or is_centers_own(entry.name, entry.command):
        return Imported(shown, note=_("This is the center itself."))
    server = _server_for(entry, _slug(entry, taken))
    if slug := known.get(identity := _identity(server)):
        return Imported(shown, slug, note=_("It is registered already, and keeps the credential that it has."))
    try:
        edits.save(server, by=by)
    except ValidationError as error:
        return Imported(shown, note=_("It was left out: %(why)s") % {"why": " ".join(error.messages)})
    taken.add(server.slug)
    known[identity], names = server.slug, server.secret_names
    if server.local:
        note = names and _("Each member stores their own: %(names)s.")
    else:
        names -= set(Secret.objects.filter(name__in=names).values_list("name", flat=True))
        note = names and _("Store these secrets: %(names)s.")
    return Imported(shown, server.slug, True, note % {"names": ", ".join(sorted(names))} if note else "")


def _slug(entry: Entry, taken: set[str]) -> str:
    """A name in Chinese gives no letters, so the host's or the package's name stands in."""
    package = next((word for word in entry.command[1:] if not word.startswith(("-", "/"))), "")
    sources = (entry.name.rpartition("/")[2], "".join(re.findall(r"://(?:[^/@]*@)?([\w-]+)", entry.url)[:1]), package)
    parts = next(filter(None, ([word for word in words(text) if word not in FILLER] for text in sources)), [])
    stem = re.sub(r"^[\d-]+", "", "-".join(parts))[:LONGEST_SLUG].rstrip("-") or "server"
    return numbered(stem, lambda name: name in taken or name in RESERVED_SERVERS)


def _server_for(entry: Entry, slug: str) -> Server:
    def filled(text: str) -> str:
        """What the host would have filled in: a default, the laptop's variable, or a secret that is still to store."""

        def stand_in(found: re.Match[str]) -> str:
            name = next(filter(None, found.group("variable", "bare", "opencode", "asked", "blank")))
            if found["default"] is not None:
                return found["default"]
            if entry.command and not (found["asked"] or found["blank"]):
                return f"${{{name}}}"
            return f"${{secret:{slug}-{'-'.join(words(name))}}}"

        return PLACEHOLDER.sub(stand_in, text)

    url = filled(entry.url)
    is_on_laptop = is_web_url(url) and urlsplit(REFERENCE.sub("x", url)).hostname in ("localhost", "127.0.0.1", "::1")
    return Server(
        slug=slug,
        title=entry.name[:120],
        description="".join(filter(is_storable, entry.description[:2000])),
        transport=entry.transport,
        url=url,
        command=list(map(filled, entry.command)),
        headers={name: filled(value) for name, value in entry.headers.items()},
        env={name: filled(value) for name, value in entry.env.items()},
        local=bool(entry.command) or is_on_laptop,
        enabled=entry.enabled,
    )
