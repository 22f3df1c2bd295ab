"""This module edits a user with their roles and their own grants, and makes one-time sign-in links."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.actions.people.provider_sign_in import unlink_identities
from mcpcenter.actions.people.sign_in_links import create_sign_in_link
from mcpcenter.actions.people.users import remove_totp
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.emergency_stop import EmergencyStopAdmin
from mcpcenter.console.admin_base.file_deletion import FileDeletionAdmin
from mcpcenter.console.admins.roles import GrantInline, MembershipInline
from mcpcenter.console.links import get_page_url
from mcpcenter.models import Membership, User
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.prefetching import prefetch_with_related


class RoleInline(MembershipInline):
    """This inline edits which roles a user is in, and until when."""

    fields = ["role", "expires_at"]
    verbose_name = _("role")
    verbose_name_plural = _("roles")


class UserGrantInline(GrantInline):
    """This inline edits the grants that a user has apart from any role."""

    fields = [*GrantInline.fields, "expires_at"]
    verbose_name_plural = _("grants to this user alone")


class UserAdmin(FileDeletionAdmin, EmergencyStopAdmin):
    """This admin edits people and service accounts, and resets the ways in which a person signs in."""

    list_display = ["username", "name", "role_names", "kind_label", "is_active", "last_login"]
    list_filter = ["is_active", "is_admin", "kind"]
    search_fields = ["username", "name", "email"]
    fields = ["username", "name", "email", "chat_ids", "kind", "owner", "is_admin", "is_auditor", "relays", "is_active"]
    autocomplete_fields = ["owner"]
    conditional_fields = dict.fromkeys(["owner", "relays"], "kind == 'service'")
    previews_changes = True
    inlines = [RoleInline, UserGrantInline]
    change_form_outer_before_template = "console/user_link.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related(prefetch_with_related(Membership, "memberships", "role"))

    def get_urls(self) -> list[Any]:
        return [
            self.build_action_route("link", self._create_sign_in_link),
            self.build_action_route("drop_totp", self._remove_totp),
            self.build_action_route("unlink", self._unlink_providers),
            *super().get_urls(),
        ]

    def _create_sign_in_link(self, request: HttpRequest, user: User) -> HttpResponse:
        advice = _("Send it to %(user)s, who chooses a password with it. It works once, within three days.")
        link = create_sign_in_link(user, by=get_actor(request))
        return self.render_secret_once(request, _("Sign-in link"), link, advice % {"user": user}, get_page_url(user))

    def _remove_totp(self, request: HttpRequest, user: User) -> HttpResponse:
        remove_totp(user, by=get_actor(request))
        return redirect(get_page_url(user))

    def _unlink_providers(self, request: HttpRequest, user: User) -> HttpResponse:
        actor = get_actor(request)
        require_permission(actor, Verb.CHANGE, user)
        unlink_identities(user.identities.all(), by=actor)
        return redirect(get_page_url(user))

    @admin.display(description=_("kind"))
    def kind_label(self, user: User) -> Any:
        if user.is_admin:
            return _("administrator")
        return _("auditor") if user.is_auditor else user.get_kind_display()

    @admin.display(description=_("roles"))
    def role_names(self, user: User) -> str:
        return ", ".join(membership.role.name for membership in user.memberships.all())
