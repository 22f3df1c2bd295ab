"""A member's own ways to sign in, language and time zone."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.i18n import set_language

from mcpcenter.actions import users
from mcpcenter.console.base import actor_of
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Provider
from mcpcenter.models.users import zones


class MyAccount(Page):
    template = "console/account.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        linked = {each.provider_id for each in self.actor.member.identities.all() if not each.needs_confirming}
        return self.render(
            _("My account"),
            providers=[(provider, provider.pk in linked) for provider in Provider.objects.all()],
            languages=settings.LANGUAGES,
            zones=zones(),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            users.set_preferences(self.typed("language"), self.typed("time_zone"), by=self.actor)
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect("admin:account")


def switch_language(request: HttpRequest) -> HttpResponse:
    """The sidebar's switch changes what the member's hosts are told, too."""
    language, actor = request.POST.get("language"), actor_of(request)
    if actor.member and language and language in dict(settings.LANGUAGES):
        users.set_preferences(language, actor.member.time_zone, by=actor)
    return set_language(request)
