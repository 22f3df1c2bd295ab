"""These serializers cover roles, and their memberships, grants and rights to approve."""

from typing import Any

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _
from rest_framework.fields import SerializerMethodField

from mcpcenter.api.serializers.base import ConfirmNamesMixin, NamedRowField, RowSerializer, ToolNamesSerializer
from mcpcenter.models import Approver, Grant, Membership, Role, Server, User
from mcpcenter.queries.auth.permissions import Verb, has_permission

# These are a role's nested fields, each with the endpoint at which its rows are changed.
ENDPOINTS_BY_NESTED_FIELD = {"members": "memberships", "grants": "grants", "approves": "approvers"}


class MembershipSerializer(RowSerializer):
    """A membership puts a user in a role, for good or until `expires_at`."""

    role = NamedRowField(Role, "name")
    member = NamedRowField(User, "username")

    class Meta:
        model = Membership
        fields = ["id", "role", "member", "source", "expires_at", "revision"]


class GrantSerializer(ToolNamesSerializer, ConfirmNamesMixin):
    """A grant allows or denies tools, resources, prompts or skills to a role or to one member."""

    role = NamedRowField(Role, "name", required=False, allow_null=True)
    member = NamedRowField(User, "username", required=False, allow_null=True)
    server = NamedRowField(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Grant
        fields = [
            *("id", "role", "member", "server", "up_to", "tools", "resources", "prompts", "skills"),
            *("deny", "approvals", "expires_at", "flags", "confirm_names", "revision"),
        ]


class ApproverSerializer(ToolNamesSerializer, ConfirmNamesMixin):
    """An approver is a role whose members approve the calls to a server, or to some of its tools."""

    role = NamedRowField(Role, "name")
    server = NamedRowField(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Approver
        fields = ["id", "role", "server", "tools", "flags", "confirm_names", "revision"]


class RoleSerializer(ToolNamesSerializer):
    """A role is shown with its members, grants and rights to approve, which are read-only here."""

    nested_fields = tuple(ENDPOINTS_BY_NESTED_FIELD)
    read_only_advice = {
        field: format_lazy(_("Use /api/v1/{address}/."), address=endpoint)
        for field, endpoint in ENDPOINTS_BY_NESTED_FIELD.items()
    }

    members = SerializerMethodField()
    grants = GrantSerializer(many=True, read_only=True)
    approves = ApproverSerializer(many=True, read_only=True)

    class Meta:
        model = Role
        fields = ["id", "name", "description", "search", "pinned", *ENDPOINTS_BY_NESTED_FIELD, "flags", "revision"]

    def get_members(self, role: Any) -> list[str]:
        actor = self.actor
        names = sorted(membership.username for membership in role.memberships.all())
        if has_permission(actor, Verb.INSPECT, role):
            return names
        return [name for name in names if name == str(actor.user)]
