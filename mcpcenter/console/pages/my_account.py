"""This module shows a member their ways to sign in, and sets their language and time zone."""

from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.i18n import set_language

from mcpcenter.actions.people.users import set_preferences
from mcpcenter.console.actor import get_actor
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Provider
from mcpcenter.models.users import list_time_zones


class MyAccountPage(ConsolePage):
    """This page saves the member's preferences, and links to their password, second factor and providers."""

    template = "console/account.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        identities = self.actor.member.identities.all()
        linked_ids = {identity.provider_id for identity in identities if not identity.needs_confirming}
        return self.render(
            _("My account"),
            providers=[(provider, provider.pk in linked_ids) for provider in Provider.objects.all()],
            languages=settings.LANGUAGES,
            zones=list_time_zones(),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            set_preferences(self.get_posted_text("language"), self.get_posted_text("time_zone"), by=self.actor)
        except ValidationError as error:
            show_error(request, error)
        return redirect("admin:account")


def switch_language(request: HttpRequest) -> HttpResponse:
    """Handle the sidebar's language switch, which also sets the language of what the member's hosts are told."""
    language = request.POST.get("language")
    actor = get_actor(request)
    if actor.member and language and language in dict(settings.LANGUAGES):
        set_preferences(language, actor.member.time_zone, by=actor)
    return set_language(request)
