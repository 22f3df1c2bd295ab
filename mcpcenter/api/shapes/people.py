"""Users, roles and tokens."""

from typing import Any

from rest_framework.fields import CharField, SerializerMethodField

from mcpcenter.api.authentication import actor_of
from mcpcenter.api.shapes.base import Named, Row, Strict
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
from mcpcenter.queries.access import may


class ProviderSerializer(Row):
    redirect_uri = CharField(read_only=True)

    class Meta:
        model = Provider
        fields = [
            *("name", "title", "kind", "url", "client_id", "client_secret", "redirect_uri"),
            *("scope", "groups_claim", "groups", "groups_invite", "revision"),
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


class GrantSerializer(Row):
    role = Named(Role, "name", required=False, allow_null=True)
    member = Named(User, "username", required=False, allow_null=True)
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Grant
        fields = [
            *("id", "role", "member", "server", "up_to", "tools", "resources", "prompts", "skills"),
            *("deny", "approvals", "expires_at", "revision"),
        ]


class ApproverSerializer(Row):
    role = Named(Role, "name")
    server = Named(Server, "slug", allow_null=True, help_text="null stands for all servers.")

    class Meta:
        model = Approver
        fields = ["id", "role", "server", "tools", "revision"]


class RoleSerializer(Row):
    members = SerializerMethodField()
    grants = GrantSerializer(many=True, read_only=True)
    approves = ApproverSerializer(many=True, read_only=True)

    class Meta:
        model = Role
        fields = ["id", "name", "description", "search", "pinned", "members", "grants", "approves", "revision"]

    def get_members(self, role: Any) -> list[str]:
        actor = actor_of(self.context["request"])
        names = sorted(membership.username for membership in role.memberships.all())
        return names if may(actor, "inspect", role) else [name for name in names if name == str(actor.user)]


class TokenSerializer(Row):
    member = Named(User, "username", required=False)
    state = CharField(read_only=True)
    token = CharField(read_only=True, required=False, help_text="Only in the reply that makes it.")

    class Meta:
        model = Token
        fields = [
            *("id", "member", "kind", "host", "name", "hint", "state", "roles", "servers", "tools"),
            *("wait_seconds", "search", "pinned"),
            *("created_at", "expires_at", "revoked_at", "last_used_at", "revision", "token"),
        ]


class LinkSerializer(Strict):
    link = CharField()
