"""This module lets members make, list and revoke their tokens."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.timezone import now
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget, UnfoldAdminIntegerFieldWidget

from mcpcenter.actions.people.tokens import issue_token, revoke_token
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.list_filters import MemberFilter
from mcpcenter.console.admin_base.model_admin import CenterAdmin
from mcpcenter.console.display.template_filters import format_badge
from mcpcenter.console.links import get_page_url
from mcpcenter.hosts.config_format import TOKEN_VARIABLE
from mcpcenter.models import Role, Server, Token
from mcpcenter.models.tokens import DEFAULT_TOKEN_LIFETIME
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible


class TokenForm(forms.ModelForm[Token]):
    """This form asks for a new token's lifetime in days, in place of a date."""

    days = forms.IntegerField(
        label=_("Days until it expires"),
        min_value=1,
        max_value=3650,
        initial=DEFAULT_TOKEN_LIFETIME.days,
        widget=UnfoldAdminIntegerFieldWidget,
    )


def _build_names_field(db_field: Any, rows: QuerySet[Any]) -> forms.Field:
    """Return a field in which any of these rows can be ticked. Its value is a list of their names."""
    return forms.MultipleChoiceField(
        label=db_field.verbose_name.capitalize(),
        choices=[(str(row), str(row)) for row in rows],
        required=False,
        widget=UnfoldAdminCheckboxSelectMultipleWidget,
    )


class TokenAdmin(CenterAdmin):
    """This admin shows a new token once. A stored token cannot be edited, only revoked."""

    form = TokenForm
    list_display = ["label", "member", "kind", "status", "last_used_at", "expires_at"]
    list_filter = ["kind", MemberFilter]
    search_fields = ["name", "member__username", "hint"]
    ordering = ["-pk"]
    change_form_outer_before_template = "console/token_revoke.html"
    add_fieldsets = (
        (None, {"fields": ["kind", "host", "name", "days", "wait_seconds"]}),
        (_("Narrowing (optional)"), {"fields": ["roles", "servers", "tools", "search", "pinned"]}),
    )
    fields = [
        *("member", "kind", "host", "name", "hint", "narrowing", "search", "wait_seconds"),
        *("created_at", "expires_at", "last_used_at"),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        return super().get_queryset(request).select_related("member")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.fields if obj else []

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "roles":
            return _build_names_field(db_field, Role.objects.filter(memberships__member=get_actor(request).user))
        if db_field.name == "servers":
            return _build_names_field(db_field, select_visible(get_actor(request), Server))
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        token = context["original"]
        context["may_revoke"] = (
            token and not token.revoked_at and has_permission(get_actor(request), Verb.REVOKE, token)
        )
        return super().render_change_form(request, context, *args, **kwargs)

    def save_row(self, request: HttpRequest, row: Any, form: TokenForm) -> None:
        actor = get_actor(request)
        row.member = actor.user
        row.expires_at = now() + timedelta(days=form.cleaned_data["days"])
        row.plain_text = issue_token(row, by=actor)  # It is never stored. `response_add` shows it.

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        if obj.is_host:
            advice = _("Set the environment variable %(name)s to it where the host runs.") % {"name": TOKEN_VARIABLE}
            next_page = f"{reverse('admin:connect')}?host={obj.host}"
        else:
            advice = str(_("Send it as a bearer token."))
            next_page = get_page_url(obj)
        return self.render_secret_once(request, _("Your new token"), obj.plain_text, advice, next_page)

    def get_urls(self) -> list[Any]:
        return [self.build_action_route("revoke", self._revoke), *super().get_urls()]

    def _revoke(self, request: HttpRequest, token: Token) -> HttpResponse:
        revoke_token(token, by=get_actor(request))
        messages.success(request, _("%(token)s is revoked.") % {"token": token})
        return redirect("admin:mcpcenter_token_changelist")

    @admin.display(description=_("token"))
    def label(self, token: Token) -> str:
        return str(token)

    @admin.display(description=_("state"))
    def status(self, token: Token) -> str:
        return format_badge(token.state)

    @admin.display(description=_("narrowed to"))
    def narrowing(self, token: Token) -> str:
        return "; ".join(", ".join(names) for names in (token.roles, token.servers, token.tools) if names) or "–"
