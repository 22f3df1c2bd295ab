"""This module serves the page behind a one-time link. Opening it uses nothing up, so a chat's preview does no harm."""

from allauth.account.utils import perform_login
from django.conf import settings
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from mcpcenter.actions.people import sign_in_links
from mcpcenter.models import Provider
from mcpcenter.models.tokens import hash_token
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.signin.forms import LinkForm
from mcpcenter.signin.provider_adapter import start_provider_sign_in


@never_cache
def use_link(request: HttpRequest, text: str) -> HttpResponse:
    """Show a link's page or, for a POST, use the link up to set a password or to go on to a provider."""
    link = sign_in_links.find_link(hash_token(text))
    if link is None:
        return render(request, "account/link_gone.html", status=404)
    if refusal := sign_in_links.get_link_error(link):
        return render(request, "account/link_gone.html", {"refusal": refusal}, status=403)
    if link.user and "provider" in request.POST:
        return start_provider_sign_in(request, link_hash=link.hash)
    form = LinkForm(request.POST if request.method == "POST" else None)
    if link.user:
        del form.fields["username"]
    if settings.DEMO:
        form.fields.clear()
    if form.is_valid():
        fields = form.cleaned_data
        by = Actor.from_request(request, Interface.SIGNIN)
        try:
            user = sign_in_links.redeem_link(
                text, password=fields.get("password"), username=fields.get("username", ""), by=by
            )
        except ValidationError as error:
            form.add_error(None, error.messages)
        else:
            response: HttpResponse = perform_login(request, user)
            return response
    return render(
        request,
        "account/link.html",
        {"form": form, "invited": link.user, "providers": link.user and Provider.objects.all()},
    )
