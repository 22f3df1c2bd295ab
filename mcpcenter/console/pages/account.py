"""A member's own ways to sign in, language and time zone."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from mcpcenter.actions import users
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Provider
from mcpcenter.models.users import zones


class MyAccount(Page):
    template = "console/account.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        linked = set(self.actor.member.identities.values_list("provider", flat=True))
        return self.render(
            _("My account"),
            providers=[(provider, provider.pk in linked) for provider in Provider.objects.all()],
            languages=settings.LANGUAGES,
            zones=zones(),
            usual_zone=settings.TIME_ZONE,
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            users.set_preferences(self.typed("language"), self.typed("time_zone"), by=self.actor)
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect("admin:account")
