"""This module registers the servers of a host's config file, which an administrator pastes."""

from cryptography.exceptions import InvalidTag
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from audit import keyring
from mcpcenter.actions.servers.host_import import import_entries, parse_entries
from mcpcenter.console.display.errors import format_error
from mcpcenter.console.forms.credential_verdicts import build_verdict_rows, parse_posted_verdicts
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.models import Server
from mcpcenter.queries.auth.permissions import Verb, require_permission


class ServerImportPage(ConsolePage):
    """This page previews an import, and makes it when the preview is posted back.

    What was pasted holds secrets, so no page repeats it: the preview carries it sealed, and errors appear in place.
    """

    template = "console/import.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.ADD, Server)
        return self.render(_("Import servers"))

    def post(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.ADD, Server)
        purpose = f"import:{request.user.pk}"
        sealed = request.POST.get("sealed")
        is_preview = not sealed
        try:
            text = keyring.unseal(bytes.fromhex(sealed), purpose).decode() if sealed else request.POST.get("text", "")
            entries = parse_entries(text)
            verdicts = parse_posted_verdicts(request.POST)
            results = import_entries(entries, dry_run=is_preview, by=self.actor, treat_as=verdicts)
        except ConfigParseError as error:
            return self.render(_("Import servers"), error=error)
        except ValidationError as error:
            return self.render(_("Import servers"), error=format_error(error))
        except (ValueError, InvalidTag):
            raise BadRequest from None
        tables = [
            (result, build_verdict_rows(result.values, result.entry.name) if result.is_new else [])
            for result in results
        ]
        sealed_text = keyring.seal(text.encode(), purpose).hex() if is_preview else None
        return self.render(_("Import servers"), imported=tables, sealed=sealed_text)
