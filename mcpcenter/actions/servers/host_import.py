"""This module registers the servers that hosts' config files define. It starts and contacts none of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.credentials.typed_credentials import SecretWriter, extract_credentials
from mcpcenter.actions.dry_run import run_and_roll_back
from mcpcenter.actions.read_before_lock import read_ahead
from mcpcenter.actions.servers.imported_entry_to_server import build_server
from mcpcenter.hosts.config_format import is_center_entry
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.hosts.server_entries import ServerEntry, read_entries
from mcpcenter.models import Secret, Server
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
from mcpcenter.policy.credentials.references import SECRET_REFERENCE, resolve_references
from mcpcenter.policy.types import Json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission

HIDDEN = "SECRET"
# A person's choices of which values are credentials, by the server's name in the file and then by place.
Choices = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True, slots=True)
class ImportResult:
    """This is what became of one entry. The slug is empty if the entry was left out."""

    entry: ServerEntry  # Its secrets are hidden.
    slug: str = ""
    is_new: bool = False
    note: str = ""
    values: Sequence[SettingValue] = ()

    def to_json(self) -> Json:
        """Return the entry's name, transport and address, and whether it is enabled."""
        entry = self.entry
        address = {"url": entry.url} if entry.url else {"command": entry.command}
        return {"name": entry.name, "transport": entry.transport, **address, "enabled": entry.enabled}


def parse_entries(text: str) -> list[ServerEntry]:
    """Return the servers that a host's config file defines. Raise ConfigParseError if there are none."""
    entries = read_entries(text)
    if not entries:
        raise ConfigParseError(_("it defines no MCP servers."))
    return entries


def import_entries(
    entries: Iterable[ServerEntry], *, dry_run: bool, by: Actor, treat_as: Choices | None = None
) -> list[ImportResult]:
    """Register each entry that is not registered yet, in one transaction, and return a result for every entry."""
    require_permission(by, Verb.ADD, Server)
    entries = list(entries)
    choices = treat_as or {}
    get_slugs_by_identity = read_ahead(_index_registered_servers)

    def register_all() -> list[ImportResult]:
        with log_transaction():
            importer = _Importer(get_slugs_by_identity(), by)
            for entry in entries:
                importer.share_choices(entry, choices.get(entry.name, {}))
            results = [importer.register(entry, choices.get(entry.name, {})) for entry in entries]
            _validate_choices(choices, results)
            return results

    with prescan_settings(map(extract_settings, entries)):
        return run_and_roll_back(register_all) if dry_run else register_all()


def _validate_choices(choices: Choices, results: list[ImportResult]) -> None:
    """Refuse a choice that had no effect, since a misspelt one would leave a credential in plain text."""
    verdicts = {(result.entry.name, value.place, value.verdict) for result in results for value in result.values}
    for name, chosen in choices.items():
        for place, verdict in chosen.items():
            if verdict not in CHOOSABLE_VERDICTS or (name, place, verdict) not in verdicts:
                text = _('"%(name)s" has no value at %(place)s whose verdict can be changed. See the preview.')
                raise ValidationError({"treat_as": text % {"name": name, "place": place}})


def _hide_credentials(connection: ConnectionSettings, choices: Mapping[str, str]) -> Json:
    hidden = [value for value in find_values(connection, choices) if value.preview_text is None]
    return replace_values(connection, hidden, lambda value: HIDDEN)


def _compute_identity(connection: ConnectionSettings) -> str:
    """Return a text that is the same for one server, whichever proxy and whoever's credential it is given with."""
    parts = []
    for (field, key), text in flatten_settings(_hide_credentials(connection, {})).items():
        hidden = SECRET_REFERENCE.sub(HIDDEN, text)
        is_credential_header = field == "headers" and HIDDEN in hidden
        if field != "proxy" and not is_credential_header:
            parts.append((field, key, hidden))
    return repr(parts)


def _index_registered_servers() -> dict[str, str]:
    """Return the slug of each registered server by its identity."""
    slugs = {}
    secrets = Secret.reveal_matching()
    for server in Server.objects.all():
        connection = extract_settings(server)
        slugs[_compute_identity(connection)] = server.slug
        if server.secret_names and server.secret_names <= secrets.keys():
            # Index it as it was typed too: one of its secrets may be a value that does not look like one.
            typed = {slot: resolve_references(text, secrets) for slot, text in flatten_settings(connection).items()}
            slugs[_compute_identity(replace_texts(connection, typed))] = server.slug
    return slugs


class _Importer:
    """An importer registers the entries of one import, and recognizes those that are the same server."""

    def __init__(self, slugs_by_identity: Mapping[str, str], by: Actor) -> None:
        self._by = by
        self._secret_writer = SecretWriter(by)
        self._taken_slugs = set(Server.objects.values_list("slug", flat=True))
        self._slugs_by_identity = dict(slugs_by_identity)
        self._choices_by_identity: dict[str, dict[str, str]] = {}

    def share_choices(self, entry: ServerEntry, choices: Mapping[str, str]) -> None:
        """Have the choices hold for the same server under another name too, which may be registered before it."""
        if choices:
            identity = _compute_identity(extract_settings(build_server(entry, self._taken_slugs)))
            self._choices_by_identity.setdefault(identity, {}).update(choices)

    def register(self, entry: ServerEntry, entry_choices: Mapping[str, str]) -> ImportResult:
        """Add the entry's server, unless it is the center itself, is registered already, or is invalid."""
        server = build_server(entry, self._taken_slugs)
        identity = _compute_identity(extract_settings(server))
        registered_slug = self._slugs_by_identity.get(identity)
        registered = Server.objects.get(slug=registered_slug) if registered_slug else None
        stored_choices = registered.treat_as if registered else {}
        choices = {**stored_choices, **entry_choices, **self._choices_by_identity.get(identity, {})}
        values = find_values(extract_settings(server), choices)
        server.treat_as = filter_valid_choices(choices, values)
        shown = replace(entry, **_hide_credentials(extract_settings(entry), choices))
        if entry.url.startswith(settings.PUBLIC_URL + "/") or is_center_entry(entry.name, entry.command):
            return ImportResult(shown, note=_("This is the center itself."))
        if registered:
            note = _("It is registered already, and keeps the credential that it has.")
            if self._change_verdicts(registered, filter_valid_choices(entry_choices, values)):
                note = _("It is registered already. Its verdicts were changed.")
            return ImportResult(shown, registered.slug, note=note, values=values)
        try:
            with log_transaction():
                extract_credentials(server, by=self._by, writer=self._secret_writer)
                edits.save(server, by=self._by)
        except ValidationError as error:
            note = _("It was left out: %(why)s") % {"why": " ".join(error.messages)}
            return ImportResult(shown, note=note, values=values)
        self._secret_writer.add_references(server)
        self._taken_slugs.add(server.slug)
        self._slugs_by_identity[identity] = server.slug
        return ImportResult(shown, server.slug, is_new=True, note=_format_missing_secrets(server), values=values)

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
            self._secret_writer.add_references(server)
        return bool(changes)


def _format_missing_secrets(server: Server) -> str:
    """Return a note that names the secrets which must still be stored, or an empty string."""
    names = server.secret_names
    if server.local:
        note = _("Each member stores their own: %(names)s.")
    else:
        names -= set(Secret.objects.filter(name__in=names).values_list("name", flat=True))
        note = _("Store these secrets: %(names)s.")
    return note % {"names": ", ".join(sorted(names))} if names else ""
