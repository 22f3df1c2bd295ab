"""Users, roles and tokens."""

from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from rest_framework.fields import BooleanField, CharField, IntegerField, SerializerMethodField

from mcpcenter.api.authentication import get_actor
from mcpcenter.api.serializers.base import (
    ConfirmableRow,
    NamedRowField,
    RowSerializer,
    StrictSerializer,
    ToolNamesSerializer,
)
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
from mcpcenter.models.tool_names import ToolNamingModel
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.policy.name_flags import collect_row_flags

ROLE_PARTS = {"members": "memberships", "grants": "grants", "approves": "approvers"}  # With where each is changed.


class ProviderSerializer(RowSerializer):
    redirect_uri = CharField(read_only=True)

    class Meta:
        model = Provider
        fields = [
            *("name", "title", "kind", "url", "client_id", "client_secret", "redirect_uri"),
            *("scope", "groups_claim", "groups", "groups_invite", "link_by_email", "revision"),
        ]


class UserSerializer(RowSerializer):
    owner = NamedRowField(User, "username", required=False, allow_null=True)

    class Meta:
        model = User
        fields = [
            *("id", "username", "name", "email", "chat_ids", "kind", "is_admin", "is_auditor", "relays"),
            *("owner", "language", "time_zone", "vouched_until", "is_active", "stopped", "revision"),
        ]


class MembershipSerializer(RowSerializer):
    role = NamedRowField(Role, "name")
    member = NamedRowField(User, "username")

    class Meta:
        model = Membership
        fields = ["id", "role", "member", "source", "expires_at", "revision"]


class GrantSerializer(ConfirmableRow):
    role = NamedRowField(Role, "name", required=False, allow_null=True)
    member = NamedRowField(User, "username", required=False, allow_null=True)
    server = NamedRowField(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Grant
        fields = [
            *("id", "role", "member", "server", "up_to", "tools", "resources", "prompts", "skills"),
            *("deny", "approvals", "expires_at", "flags", "confirm_names", "revision"),
        ]


class ApproverSerializer(ConfirmableRow):
    role = NamedRowField(Role, "name")
    server = NamedRowField(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Approver
        fields = ["id", "role", "server", "tools", "flags", "confirm_names", "revision"]


class RoleSerializer(ToolNamesSerializer):
    parts = tuple(ROLE_PARTS)
    advice = {part: format_lazy(_("Use /api/v1/{address}/."), address=address) for part, address in ROLE_PARTS.items()}

    members = SerializerMethodField()
    grants = GrantSerializer(many=True, read_only=True)
    approves = ApproverSerializer(many=True, read_only=True)

    class Meta:
        model = Role
        fields = [*("id", "name", "description", "search", "pinned"), *ROLE_PARTS, "flags", "revision"]

    def get_members(self, role: Any) -> list[str]:
        actor = get_actor(self.context["request"])
        names = sorted(membership.username for membership in role.memberships.all())
        return (
            names if has_permission(actor, Verb.INSPECT, role) else [name for name in names if name == str(actor.user)]
        )


class TokenSerializer(ToolNamesSerializer):
    volatile = ("flags", "state", "last_used_at", "token")
    advice = dict.fromkeys(("state", "revoked_at"), _("To revoke a token, use /api/v1/tokens/ID/revoke/."))

    member = NamedRowField(User, "username", required=False)
    state = CharField(read_only=True)
    token = CharField(read_only=True, required=False, help_text="Only in the reply that makes it.")

    class Meta:
        model = Token
        fields = [
            *("id", "member", "kind", "host", "name", "hint", "state", "roles", "servers", "tools"),
            *("wait_seconds", "search", "pinned", "flags"),
            *("created_at", "expires_at", "revoked_at", "last_used_at", "revision", "token"),
        ]

    def get_flags(self, row: ToolNamingModel) -> list[str]:
        actor = get_actor(self.context["request"])
        return super().get_flags(row) if actor.sees_all else [flag.text for _row, flag in collect_row_flags(row, actor)]


class ConfirmationSerializer(StrictSerializer):
    confirm_names = BooleanField(
        write_only=True, required=False, help_text="Let the names take effect that wait for an administrator."
    )
    revision = IntegerField(required=False, help_text="Send it back to be refused if the token has changed.")


class TokenConfirmationSerializer(TokenSerializer, ConfirmationSerializer):
    """Takes a whole token, so that one can be sent back as it was read."""

    usual_advice = _("Revoke the token, and make a new one.")

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "confirm_names"]

    def get_fields(self) -> dict[str, Any]:
        fields = super().get_fields()
        for name in fields.keys() - ConfirmationSerializer().fields.keys():
            fields[name].read_only = True
        return fields


class LinkSerializer(StrictSerializer):
    link = CharField()
