"""A member's own ways to sign in, language and time zone."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.i18n import set_language

from mcpcenter.actions.people import users
from mcpcenter.console.admin_base.model_admin import get_actor
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Provider
from mcpcenter.models.users import list_time_zones


class MyAccount(ConsolePage):
    template = "console/account.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        assert self.actor.member
        linked = {each.provider_id for each in self.actor.member.identities.all() if not each.needs_confirming}
        return self.render(
            _("My account"),
            providers=[(provider, provider.pk in linked) for provider in Provider.objects.all()],
            languages=settings.LANGUAGES,
            zones=list_time_zones(),
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        try:
            users.set_preferences(self.get_posted_text("language"), self.get_posted_text("time_zone"), by=self.actor)
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
        return redirect("admin:account")


def switch_language(request: HttpRequest) -> HttpResponse:
    """The sidebar's switch changes what the member's hosts are told, too."""
    language, actor = request.POST.get("language"), get_actor(request)
    if actor.member and language and language in dict(settings.LANGUAGES):
        users.set_preferences(language, actor.member.time_zone, by=actor)
    return set_language(request)
