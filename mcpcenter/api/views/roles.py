"""These views edit roles, and their memberships, grants and rights to approve."""

from django.db.models import QuerySet

from mcpcenter.api import filters
from mcpcenter.api.serializers.roles import ApproverSerializer, GrantSerializer, MembershipSerializer, RoleSerializer
from mcpcenter.api.viewsets import DryRunEditViewSet, EditViewSet
from mcpcenter.models import Approver, Grant, Membership, Role
from mcpcenter.queries.policy.prefetching import prefetch_role_details


class RoleViewSet(EditViewSet):
    """A role grants tools to its members. Its members, grants and rights to approve are changed at their own URLs."""

    model = Role
    serializer_class = RoleSerializer
    filterset_class = filters.RoleFilter
    lookup_field = "name"
    lookup_value_regex = r"[\w.-]+"
    search_fields = ["name", "description"]

    def prefetch_details(self, rows: QuerySet[Role]) -> QuerySet[Role]:
        return prefetch_role_details(rows)


class MembershipViewSet(DryRunEditViewSet):
    """A membership puts a user in a role."""

    model = Membership
    serializer_class = MembershipSerializer
    filterset_class = filters.MembershipFilter
    search_fields = ["role__name", "member__username"]

    def prefetch_details(self, rows: QuerySet[Membership]) -> QuerySet[Membership]:
        return rows.select_related("role", "member")


class GrantViewSet(DryRunEditViewSet):
    """A grant allows or denies tools, resources, prompts or skills to a role or to one member."""

    model = Grant
    serializer_class = GrantSerializer
    filterset_class = filters.GrantFilter
    search_fields = ["role__name", "member__username", "server__slug", "tools", "resources", "prompts", "skills"]

    def prefetch_details(self, rows: QuerySet[Grant]) -> QuerySet[Grant]:
        return rows.select_related("role", "member", "server")


class ApproverViewSet(EditViewSet):
    """An approver is a role whose members approve the calls to a server, or to some of its tools."""

    model = Approver
    serializer_class = ApproverSerializer
    filterset_class = filters.ApproverFilter
    search_fields = ["role__name", "server__slug", "tools"]

    def prefetch_details(self, rows: QuerySet[Approver]) -> QuerySet[Approver]:
        return rows.select_related("role", "server")
