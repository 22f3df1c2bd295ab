"""Users, roles and tokens."""

from typing import Any

from django.utils.translation import gettext as _
from rest_framework.exceptions import ValidationError
from rest_framework.fields import CharField, SerializerMethodField

from mcpcenter.api.authentication import actor_of
from mcpcenter.api.shapes.base import ConfirmableRow, Named, NamingRow, Row, Strict
from mcpcenter.models import (
    Approver,
    Grant,
    Membership,
    Provider,
    Role,
    Server,
    Token,
    User,
)
from mcpcenter.models.naming import NamesTools
from mcpcenter.queries.access import may
from mcpcenter.queries.names import flags_on_page

ROLE_PARTS = {"members": "memberships", "grants": "grants", "approves": "approvers"}  # With where each is changed.


class ProviderSerializer(Row):
    redirect_uri = CharField(read_only=True)

    class Meta:
        model = Provider
        fields = [
            *("name", "title", "kind", "url", "client_id", "client_secret", "redirect_uri"),
            *("scope", "groups_claim", "groups", "groups_invite", "link_by_email", "revision"),
        ]


class UserSerializer(Row):
    owner = Named(User, "username", required=False, allow_null=True)

    class Meta:
        model = User
        fields = [
            *("id", "username", "name", "email", "chat_ids", "kind", "is_admin", "is_auditor", "relays"),
            *("owner", "language", "time_zone", "vouched_until", "is_active", "stopped", "revision"),
        ]


class MembershipSerializer(Row):
    role = Named(Role, "name")
    member = Named(User, "username")

    class Meta:
        model = Membership
        fields = ["id", "role", "member", "source", "expires_at", "revision"]


class GrantSerializer(ConfirmableRow):
    role = Named(Role, "name", required=False, allow_null=True)
    member = Named(User, "username", required=False, allow_null=True)
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Grant
        fields = [
            *("id", "role", "member", "server", "up_to", "tools", "resources", "prompts", "skills"),
            *("deny", "approvals", "expires_at", "flags", "confirm_names", "revision"),
        ]


class ApproverSerializer(ConfirmableRow):
    role = Named(Role, "name")
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Approver
        fields = ["id", "role", "server", "tools", "flags", "confirm_names", "revision"]


class RoleSerializer(NamingRow):
    members = SerializerMethodField()
    grants = GrantSerializer(many=True, read_only=True)
    approves = ApproverSerializer(many=True, read_only=True)

    class Meta:
        model = Role
        fields = [*("id", "name", "description", "search", "pinned"), *ROLE_PARTS, "flags", "revision"]

    def to_internal_value(self, data: Any) -> Any:
        """Refuse to ignore members, grants or approvers. Those that were read and sent back unchanged may pass."""
        values = super().to_internal_value(data)
        sent = [part for part in ROLE_PARTS if part in data]
        stored = self.to_representation(self.instance) if sent and self.instance else {}
        text = _("This differs from what is stored, and cannot be changed here. Use /api/v1/%(address)s/.")
        differing = [part for part in sent if data[part] != stored.get(part, [])]
        if differing:
            raise ValidationError({part: [text % {"address": ROLE_PARTS[part]}] for part in differing})
        return values

    def get_members(self, role: Any) -> list[str]:
        actor = actor_of(self.context["request"])
        names = sorted(membership.username for membership in role.memberships.all())
        return names if may(actor, "inspect", role) else [name for name in names if name == str(actor.user)]


class TokenSerializer(NamingRow):
    member = Named(User, "username", required=False)
    state = CharField(read_only=True)
    token = CharField(read_only=True, required=False, help_text="Only in the reply that makes it.")

    class Meta:
        model = Token
        fields = [
            *("id", "member", "kind", "host", "name", "hint", "state", "roles", "servers", "tools"),
            *("wait_seconds", "search", "pinned", "flags"),
            *("created_at", "expires_at", "revoked_at", "last_used_at", "revision", "token"),
        ]

    def get_flags(self, row: NamesTools) -> list[str]:
        actor = actor_of(self.context["request"])
        return super().get_flags(row) if actor.sees_all else [flag.text for _row, flag in flags_on_page(row, actor)]


class LinkSerializer(Strict):
    link = CharField()
