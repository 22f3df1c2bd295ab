"""Registering the servers that hosts' files define. Nothing is started or contacted."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.credentials import typed_credentials
from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.hosts.config_format import is_center_entry
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.hosts.server_entries import ServerEntry, read_entries
from mcpcenter.models import Secret, Server
from mcpcenter.models.base import is_storable
from mcpcenter.policy.credentials import PLACEHOLDER, SECRET_REFERENCE, is_web_url, resolve_references
from mcpcenter.policy.credentials.connection_settings import (
    CHOOSABLE_VERDICTS,
    ConnectionSettings,
    SettingValue,
    ValueVerdict,
    extract_settings,
    filter_valid_choices,
    find_values,
    flatten_settings,
    prescan_settings,
    replace_texts,
    replace_values,
)
from mcpcenter.policy.tools.exposed_names import RESERVED_SERVERS, find_free_name, split_words
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission

HIDDEN = "SECRET"
MAX_SLUG_LENGTH = 20
FILLER_WORDS = {"mcp", "server", "example", "com", "www"}
Choices = Mapping[str, Mapping[str, str]]
"""A person's verdicts, by the server's name in the file and then by place."""


@dataclass(frozen=True, slots=True)
class ImportResult:
    entry: ServerEntry  # With its secrets hidden.
    slug: str = ""
    is_new: bool = False
    note: str = ""
    values: Sequence[SettingValue] = ()

    def to_json(self) -> Json:
        entry = self.entry
        address = {"url": entry.url} if entry.url else {"command": entry.command}
        return {"name": entry.name, "transport": entry.transport, **address, "enabled": entry.enabled}


def parse_entries(text: str) -> list[ServerEntry]:
    if not (entries := read_entries(text)):
        raise ConfigParseError(_("it defines no MCP servers."))
    return entries


def import_entries(
    entries: Iterable[ServerEntry], *, dry_run: bool, by: Actor, treat_as: Choices | None = None
) -> list[ImportResult]:
    require_permission(by, Verb.ADD, Server)
    entries, choices = list(entries), treat_as or {}

    def register_all() -> list[ImportResult]:
        with log_transaction():
            importer = _Importer(by)
            for entry in entries:
                importer.note_choices(entry, choices.get(entry.name, {}))
            imported = [importer.register(entry, choices.get(entry.name, {})) for entry in entries]
            _check_choices(choices, imported)
            return imported

    with prescan_settings(map(extract_settings, entries)):
        return run_and_roll_back(register_all) if dry_run else register_all()


def _check_choices(choices: Choices, imported: list[ImportResult]) -> None:
    """Refuse a choice that had no effect, since a misspelt one would leave a credential in plain text."""
    verdicts = {(each.entry.name, value.place, value.verdict) for each in imported for value in each.values}
    for name, chosen in choices.items():
        for place, verdict in chosen.items():
            if verdict not in CHOOSABLE_VERDICTS or (name, place, verdict) not in verdicts:
                text = _('"%(name)s" has no value at %(place)s whose verdict can be changed. See the preview.')
                raise ValidationError({"treat_as": text % {"name": name, "place": place}})


def _hidden(given: ConnectionSettings, choices: Mapping[str, str]) -> Json:
    found = [value for value in find_values(given, choices) if value.preview_text is None]
    return replace_values(given, found, lambda value: HIDDEN)


def _identity(given: ConnectionSettings) -> str:
    """The same for one server, whoever's credential it is given with."""
    texts = {slot: SECRET_REFERENCE.sub(HIDDEN, text) for slot, text in flatten_settings(_hidden(given, {})).items()}
    return repr(
        [
            (field, key, text)
            for (field, key), text in texts.items()
            if field != "proxy" and not (field == "headers" and HIDDEN in text)
        ]
    )


class _Importer:
    def __init__(self, by: Actor) -> None:
        self._by = by
        self._keeper = typed_credentials.SecretWriter(by)
        self._taken: set[str] = set()
        self._known: dict[str, str] = {}
        self._choices: dict[str, dict[str, str]] = {}
        secrets = Secret.reveal_matching()
        for server in Server.objects.all():
            self._taken.add(server.slug)
            given = extract_settings(server)
            self._known[_identity(given)] = server.slug
            if server.secret_names and server.secret_names <= secrets.keys():
                # As it was typed, too: one of its secrets may be a value that does not look like one.
                typed = {slot: resolve_references(text, secrets) for slot, text in flatten_settings(given).items()}
                self._known[_identity(replace_texts(given, typed))] = server.slug

    def note_choices(self, entry: ServerEntry, choices: Mapping[str, str]) -> None:
        """Have the choices hold for the same server under another name too, which may be registered before it."""
        if choices:
            identity = _identity(extract_settings(_server_for(entry, _slug(entry, self._taken))))
            self._choices.setdefault(identity, {}).update(choices)

    def register(self, entry: ServerEntry, given: Mapping[str, str]) -> ImportResult:
        server = _server_for(entry, _slug(entry, self._taken))
        identity = _identity(extract_settings(server))
        known = Server.objects.get(slug=self._known[identity]) if identity in self._known else None
        choices = {**(known.treat_as if known else {}), **given, **self._choices.get(identity, {})}
        values = find_values(extract_settings(server), choices)
        server.treat_as = filter_valid_choices(choices, values)
        shown = replace(entry, **_hidden(extract_settings(entry), choices))
        if entry.url.startswith(settings.PUBLIC_URL + "/") or is_center_entry(entry.name, entry.command):
            return ImportResult(shown, note=_("This is the center itself."))
        if known:
            note = _("It is registered already, and keeps the credential that it has.")
            if self._change_verdicts(known, filter_valid_choices(given, values)):
                note = _("It is registered already. Its verdicts were changed.")
            return ImportResult(shown, known.slug, note=note, values=values)
        try:
            with log_transaction():
                typed_credentials.extract_credentials(server, by=self._by, writer=self._keeper)
                edits.save(server, by=self._by)
        except ValidationError as error:
            return ImportResult(
                shown, note=_("It was left out: %(why)s") % {"why": " ".join(error.messages)}, values=values
            )
        self._keeper.add_references(server)
        self._taken.add(server.slug)
        self._known[identity] = server.slug
        return ImportResult(shown, server.slug, True, _still_to_store(server), values)

    def _change_verdicts(self, server: Server, choices: Mapping[str, str]) -> bool:
        """Give a registered server these verdicts, and return whether it had others."""
        verdicts = {value.place: value.verdict for value in find_values(extract_settings(server), server.treat_as)}
        # A value that the server lacks, or takes from the store, is not in plain text.
        plain = {place for place, verdict in verdicts.items() if verdict is ValueVerdict.SETTING}
        changes = {
            place: verdict
            for place, verdict in choices.items()
            if (verdict == ValueVerdict.SETTING) != (place in plain)
        }
        if changes:
            server.treat_as |= changes
            edits.save(server, by=self._by)
            self._keeper.add_references(server)
        return bool(changes)


def _still_to_store(server: Server) -> str:
    names = server.secret_names
    if server.local:
        note = _("Each member stores their own: %(names)s.")
    else:
        names -= set(Secret.objects.filter(name__in=names).values_list("name", flat=True))
        note = _("Store these secrets: %(names)s.")
    return note % {"names": ", ".join(sorted(names))} if names else ""


def _slug(entry: ServerEntry, taken: set[str]) -> str:
    """A name in Chinese gives no letters, so the host's or the package's name stands in."""
    package = next((word for word in entry.command[1:] if not word.startswith(("-", "/"))), "")
    sources = (entry.name.rpartition("/")[2], "".join(re.findall(r"://(?:[^/@]*@)?([\w-]+)", entry.url)[:1]), package)
    parts = next(
        filter(None, ([word for word in split_words(text) if word not in FILLER_WORDS] for text in sources)), []
    )
    stem = re.sub(r"^[\d-]+", "", "-".join(parts))[:MAX_SLUG_LENGTH].rstrip("-") or "server"
    return find_free_name(stem, lambda name: name in taken or name in RESERVED_SERVERS)


def _server_for(entry: ServerEntry, slug: str) -> Server:
    def filled(text: str) -> str:
        """What the host would have filled in: a default, the laptop's variable, or a secret that is still to store."""

        def stand_in(found: re.Match[str]) -> str:
            name = next(filter(None, found.group("variable", "bare", "opencode", "asked", "blank")))
            if found["default"] is not None:
                return found["default"]
            if entry.command and not (found["asked"] or found["blank"]):
                return f"${{{name}}}"
            return f"${{secret:{slug}-{'-'.join(split_words(name))}}}"

        return PLACEHOLDER.sub(stand_in, text)

    url = filled(entry.url)
    is_on_laptop = is_web_url(url) and urlsplit(SECRET_REFERENCE.sub("x", url)).hostname in (
        "localhost",
        "127.0.0.1",
        "::1",
    )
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
