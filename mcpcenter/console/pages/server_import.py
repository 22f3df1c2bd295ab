"""Pasting a host's config, to register its servers."""

from cryptography.exceptions import InvalidTag
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from audit import keyring
from mcpcenter.actions.servers.host_import import import_entries, parse_entries
from mcpcenter.console.forms.credential_verdicts import rows_of, ticked
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.hosts.config_parsing import ConfigParseError
from mcpcenter.models import Server
from mcpcenter.queries.auth.permissions import Verb, require_permission


class Import(ConsolePage):
    """What was pasted holds secrets, so no page repeats it: the preview carries it sealed, and errors come in place."""

    template = "console/import.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.ADD, Server)
        return self.render(_("Import servers"))

    def post(self, request: HttpRequest) -> HttpResponse:
        require_permission(self.actor, Verb.ADD, Server)
        purpose, sealed = f"import:{request.user.pk}", request.POST.get("sealed")
        try:
            text = keyring.unseal(bytes.fromhex(sealed), purpose).decode() if sealed else request.POST.get("text", "")
            imported = import_entries(
                parse_entries(text), dry_run=not sealed, by=self.actor, treat_as=ticked(request.POST)
            )
        except ConfigParseError as error:
            return self.render(_("Import servers"), error=error)
        except ValidationError as error:
            return self.render(_("Import servers"), error=" ".join(error.messages))
        except (ValueError, InvalidTag):
            raise BadRequest from None
        again = None if sealed else keyring.seal(text.encode(), purpose).hex()
        tables = [(each, rows_of(each.values, each.entry.name) if each.is_new else []) for each in imported]
        return self.render(_("Import servers"), imported=tables, sealed=again)
