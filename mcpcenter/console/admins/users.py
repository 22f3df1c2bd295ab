"""Users, and their one-time links."""

from itertools import starmap
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from mcpcenter.actions.people import sign_in_providers, users
from mcpcenter.console.admin_base.file_deletion import DeletesFiles
from mcpcenter.console.admin_base.model_admin import get_actor, get_page_url
from mcpcenter.console.admins.center_settings import StoppableAdmin
from mcpcenter.console.admins.roles import GrantInline, MembershipInline
from mcpcenter.models import Membership, User
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.policy.prefetching import prefetch_with_related


class RoleInline(MembershipInline):
    fields = ["role", "expires_at"]
    verbose_name = _("role")
    verbose_name_plural = _("roles")


class OwnGrantInline(GrantInline):
    fields = [*GrantInline.fields, "expires_at"]
    verbose_name_plural = _("grants to this user alone")


class UserAdmin(DeletesFiles, StoppableAdmin):
    list_display = ["username", "name", "role_names", "standing", "is_active", "last_login"]
    list_filter = ["is_active", "is_admin", "kind"]
    search_fields = ["username", "name", "email"]
    fields = ["username", "name", "email", "chat_ids", "kind", "owner", "is_admin", "is_auditor", "relays", "is_active"]
    autocomplete_fields = ["owner"]
    conditional_fields = dict.fromkeys(["owner", "relays"], "kind == 'service'")
    previews_changes = True
    inlines = [RoleInline, OwnGrantInline]
    change_form_outer_before_template = "console/user_link.html"

    def get_queryset(self, request: HttpRequest) -> QuerySet[User]:
        return super().get_queryset(request).prefetch_related(prefetch_with_related(Membership, "memberships", "role"))

    def get_urls(self) -> list[Any]:
        verbs = {"link": self._make_link, "drop_totp": self._drop_totp, "unlink": self._unlink}
        return [*starmap(self.build_action_route, verbs.items()), *super().get_urls()]

    def _drop_totp(self, request: HttpRequest, user: User) -> HttpResponse:
        users.remove_totp(user, by=get_actor(request))
        return redirect(get_page_url(user))

    def _unlink(self, request: HttpRequest, user: User) -> HttpResponse:
        require_permission(get_actor(request), Verb.CHANGE, user)
        sign_in_providers.unlink_identities(user.identities.all(), by=get_actor(request))
        return redirect(get_page_url(user))

    def _make_link(self, request: HttpRequest, user: User) -> HttpResponse:
        advice = _("Send it to %(user)s, who chooses a password with it. It works once, within three days.")
        link = users.create_sign_in_link(user, by=get_actor(request))
        return self.show_once(request, _("Sign-in link"), link, advice % {"user": user}, get_page_url(user))

    @admin.display(description=_("kind"))
    def standing(self, user: User) -> Any:
        return _("administrator") if user.is_admin else _("auditor") if user.is_auditor else user.get_kind_display()

    @admin.display(description=_("roles"))
    def role_names(self, user: User) -> str:
        return ", ".join(membership.role.name for membership in user.memberships.all())
