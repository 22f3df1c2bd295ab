"""The `import_hosts` command registers the servers in hosts' config files."""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from mcpcenter.actions.servers.host_import import import_entries, parse_entries
from mcpcenter.hosts.config_parsing import MAX_CONFIG_BYTES, ConfigParseError, decode_config
from mcpcenter.hosts.server_entries import ServerEntry
from mcpcenter.management.base import CenterCommand
from mcpcenter.policy.credentials.connection_settings import CHOOSABLE_VERDICTS
from mcpcenter.queries.auth.actor import COMMAND_ACTOR


class Command(CenterCommand):
    """Django runs this class as `mcpcenter import_hosts`."""

    help = "Register the servers in existing host configs. No command is started."
    shows_elapsed_time = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE", help="a host's config, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="show what would be registered")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the servers as JSON")
        for verdict in CHOOSABLE_VERDICTS:
            parser.add_argument(
                f"--{verdict}",
                nargs=2,
                action="append",
                default=[],
                metavar=("NAME", "PLACE"),
                help=f"treat this value of the server that the file calls NAME as a {verdict}",
            )

    def handle(self, *args: Any, files: list[str], dry_run: bool, as_json: bool, **options: Any) -> None:
        entries = [entry for file in files for entry in _read_entries(file)]
        imported = import_entries(entries, dry_run=dry_run, by=COMMAND_ACTOR, treat_as=_parse_verdict_options(options))
        report = self.stderr if as_json else self.stdout
        for server in imported:
            line = f"{'+' if server.is_new else '='} {server.slug or '-'}: {_quote(server.entry.name)}"
            report.write(f"{line} ({server.entry.transport}) {server.note}".rstrip(), style_func=str)
            for value in server.values if server.is_new else ():
                preview = "" if value.preview_text is None else f" = {_quote(value.preview_text)}"
                report.write(f"    {value.verdict:<9} {_quote(value.place)}{preview}", style_func=str)
        if dry_run:
            report.write("This was a dry run: nothing was changed.", style_func=str)
        if as_json:
            # A server that several files name is printed once, as its first entry, in the position of its last.
            by_slug: dict[str | int, Any] = {}
            for index, server in enumerate(imported):
                key = server.slug or index
                by_slug[key] = by_slug.pop(key, server.to_json())
            self.stdout.write(json.dumps({"servers": list(by_slug.values())}, indent=2))


def _quote(text: str) -> str:
    """Return text in quotes, with control characters and lone surrogates escaped."""
    return json.dumps(text, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _parse_verdict_options(options: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Return the verdicts that `--secret` and `--setting` choose, by server and then by place."""
    choices: dict[str, dict[str, str]] = {}
    for verdict in CHOOSABLE_VERDICTS:
        for name, place in options[verdict]:
            if choices.setdefault(name, {}).setdefault(place, verdict.value) != verdict:
                raise CommandError(f"{place} of {name} cannot be both a secret and a setting.")
    return choices


def _read_entries(file: str) -> list[ServerEntry]:
    try:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as source:
            return parse_entries(decode_config(source.read(MAX_CONFIG_BYTES + 1)))
    except OSError as error:
        raise CommandError(f"{file}: {error.strerror}.") from None
    except ConfigParseError as error:
        raise CommandError(f"{file}: {error}\nNothing was imported.") from None
