"""The filters of the API's lists. Each has the name and the values of the field that a row shows."""

from typing import Any

from django.db import models
from django.db.models import Q, QuerySet
from django.utils.timezone import now
from django_filters import rest_framework as filters
from drf_spectacular.utils import extend_schema_field
from rest_framework.filters import SearchFilter

from audit.models import Event
from mcpcenter.models import (
    Approval,
    Approver,
    Change,
    Channel,
    Check,
    Delivery,
    Grant,
    Limit,
    Membership,
    Provider,
    Role,
    Rule,
    Secret,
    Server,
    Token,
    Tool,
    User,
)
from mcpcenter.queries.search import tool_names

TRUTH_VALUES = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}


class OptionalSearch(SearchFilter):
    """Describes `search` only for the lists that have fields to search."""

    def get_schema_operation_parameters(self, view: Any) -> Any:
        return super().get_schema_operation_parameters(view) if view.search_fields else []


@extend_schema_field(bool)
class StrictBooleanFilter(filters.TypedChoiceFilter):  # type: ignore[misc]
    """Unlike the library's `BooleanFilter`, it refuses a value that it does not understand."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, choices=[(text, text) for text in TRUTH_VALUES], coerce=TRUTH_VALUES.get, **options)


class Filters(filters.FilterSet):  # type: ignore[misc]
    FILTER_DEFAULTS = filters.FilterSet.FILTER_DEFAULTS | {models.BooleanField: {"filter_class": StrictBooleanFilter}}


class UserFilter(Filters):
    owner = filters.CharFilter("owner__username")

    class Meta:
        model = User
        fields = ["username", "email", "kind", "is_admin", "is_auditor", "is_active", "stopped"]


class ProviderFilter(Filters):
    class Meta:
        model = Provider
        fields = ["name", "kind"]


class RoleFilter(Filters):
    class Meta:
        model = Role
        fields = ["name"]


class MembershipFilter(Filters):
    role = filters.CharFilter("role__name")
    member = filters.CharFilter("member__username")

    class Meta:
        model = Membership
        fields = ["source"]


class RoleAndServerFilter(Filters):
    role = filters.CharFilter("role__name")
    server = filters.CharFilter("server__slug", help_text="Rows for all servers do not match.")


class GrantFilter(RoleAndServerFilter):
    member = filters.CharFilter("member__username", help_text="Grants to the member's roles do not match.")

    class Meta:
        model = Grant
        fields = ["deny", "up_to"]


class ApproverFilter(RoleAndServerFilter):
    class Meta:
        model = Approver
        fields: list[str] = []


class RuleFilter(RoleAndServerFilter):
    class Meta:
        model = Rule
        fields = ["kind", "argument"]


class LimitFilter(RoleAndServerFilter):
    class Meta:
        model = Limit
        fields = ["each", "per"]


class TokenFilter(Filters):
    member = filters.CharFilter("member__username")
    state = filters.ChoiceFilter(choices=Token.State.choices, method="with_state")

    class Meta:
        model = Token
        fields = ["kind", "host", "name"]

    def with_state(self, tokens: QuerySet[Token], name: str, state: str) -> QuerySet[Token]:
        conditions: dict[str, Q] = {
            Token.State.LIVE: Q(revoked_at=None, expires_at__gt=now()),
            Token.State.EXPIRED: Q(revoked_at=None, expires_at__lte=now()),
            Token.State.REVOKED: Q(revoked_at__isnull=False),
        }
        return tokens.filter(conditions[state])


class ServerFilter(Filters):
    owner = filters.CharFilter("owner__username")

    class Meta:
        model = Server
        fields = ["slug", "enabled"]


class ToolFilter(Filters):
    server = filters.CharFilter("server__slug")
    name = filters.CharFilter(method="with_name", help_text="Its own name or its name for hosts. Commas part several.")

    class Meta:
        model = Tool
        fields = ["kind", "grade", "exposed_name"]

    def with_name(self, tools: QuerySet[Tool], name: str, given: str) -> QuerySet[Tool]:
        return tools.filter(pk__in=_tools_named(given))


class SecretFilter(Filters):
    class Meta:
        model = Secret
        fields = ["name", "source"]


class CheckFilter(Filters):
    skill = filters.CharFilter("skill__name")
    account = filters.CharFilter("account__username")

    class Meta:
        model = Check
        fields = ["name", "load"]


class ApprovalFilter(Filters):
    requester = filters.CharFilter("requester__username")
    server = filters.CharFilter("tool__server__slug")
    tool = filters.CharFilter(method="with_tool", help_text="Its own name or its name for hosts. Commas part several.")

    class Meta:
        model = Approval
        fields = ["state", "kind", "grade"]

    def with_tool(self, approvals: QuerySet[Approval], name: str, given: str) -> QuerySet[Approval]:
        return approvals.filter(tool__in=_tools_named(given))


class ChannelFilter(Filters):
    class Meta:
        model = Channel
        fields = ["name", "kind"]


class DeliveryFilter(Filters):
    channel = filters.CharFilter("channel__name")

    class Meta:
        model = Delivery
        fields = ["state"]


class EventFilter(Filters):
    member = filters.CharFilter("actor")
    tool = filters.CharFilter(method="with_tool", help_text="Its own name or its name for hosts. Commas part several.")
    since = filters.IsoDateTimeFilter("at", "gte")
    until = filters.IsoDateTimeFilter("at", "lt")

    class Meta:
        model = Event
        fields = ["kind", "subject", "server", "grade", "outcome", "host", "session", "trace_id", "ticket"]

    def with_tool(self, events: QuerySet[Event], name: str, given: str) -> QuerySet[Event]:
        names = tool_names(given)
        condition = Q(tool__in=names)
        for server, tool in Tool.objects.filter(exposed_name__in=names).values_list("server__slug", "name"):
            condition |= Q(server=server, tool=tool)
        return events.filter(condition)


class ChangeFilter(EventFilter):
    class Meta(EventFilter.Meta):
        model = Change


def _tools_named(given: str) -> QuerySet[Tool]:
    names = tool_names(given)
    return Tool.objects.filter(Q(name__in=names) | Q(exposed_name__in=names))
