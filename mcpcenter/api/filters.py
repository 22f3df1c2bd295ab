"""This module holds the filters of the API's lists. Each has the name and the values of the field that a row shows."""

import json
from collections import defaultdict
from datetime import datetime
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
    Exposure,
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
from mcpcenter.models.base import GRADES
from mcpcenter.models.tool_directory import load_tool_directory
from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.skill_expressions import SKILLS_SERVER
from mcpcenter.policy.tools.name_matching import KnownTool, format_exposed_prefix
from mcpcenter.queries.audit_log.search import EARLIEST, LATEST, parse_tool_filter
from mcpcenter.queries.messages.decisions import OUTCOME_LABELS

BOOLEANS_BY_TEXT = {"true": True, "True": True, "1": True, "false": False, "False": False, "0": False}
TOOL_HELP = "Its own name or its name for hosts. `*` stands for any text, and commas part several."


class OptionalSearchFilter(SearchFilter):
    """This backend applies `?search=`, and describes it only for the lists that have fields to search."""

    def get_schema_operation_parameters(self, view: Any) -> Any:
        return super().get_schema_operation_parameters(view) if view.search_fields else []

    def filter_queryset(self, request: Any, queryset: Any, view: Any) -> Any:
        if not view.search_fields:
            return queryset
        json_fields = [field.name for field in queryset.model._meta.fields if isinstance(field, models.JSONField)]
        for term in self.get_search_terms(request):
            spellings = [(field, term) for field in view.search_fields]
            # SQLite keeps a list as JSON text, in which all that is not ASCII is escaped.
            spellings += [(field, json.dumps(term)[1:-1]) for field in view.search_fields if field in json_fields]
            conditions = [Q(**{f"{field}__icontains": text}) for field, text in spellings]
            queryset = queryset.filter(Q(*conditions, _connector=Q.OR))
        return queryset


class ClampedDateTimeFilter(filters.IsoDateTimeFilter):  # type: ignore[misc]
    """This filter takes a time whose offset puts it outside the years 1 to 9999 as the nearest that can be stored."""

    def filter(self, rows: QuerySet[Any], time: datetime | None) -> Any:
        return super().filter(rows, time and min(max(time, EARLIEST), LATEST))


@extend_schema_field(bool)
class StrictBooleanFilter(filters.TypedChoiceFilter):  # type: ignore[misc]
    """This filter refuses a value that it does not understand, which the library's `BooleanFilter` ignores."""

    def __init__(self, *args: Any, **options: Any) -> None:
        choices = [(text, text) for text in BOOLEANS_BY_TEXT]
        super().__init__(*args, choices=choices, coerce=BOOLEANS_BY_TEXT.get, **options)


class StrictFilterSet(filters.FilterSet):  # type: ignore[misc]
    """This is the base of the filter sets, none of which ignores a value that it cannot apply."""

    FILTER_DEFAULTS = filters.FilterSet.FILTER_DEFAULTS | {models.BooleanField: {"filter_class": StrictBooleanFilter}}
    # The filters for which a blank value means "no filter", as programs written for the first release expect.
    # Any other refuses it, or a script with an unset variable would act on every row.
    may_be_blank: tuple[str, ...] = ()


class UserFilter(StrictFilterSet):
    """These are the filters of `/users/`."""

    owner = filters.CharFilter("owner__username")

    class Meta:
        model = User
        fields = ["username", "email", "kind", "is_admin", "is_auditor", "is_active", "stopped"]


class ProviderFilter(StrictFilterSet):
    """These are the filters of `/providers/`."""

    class Meta:
        model = Provider
        fields = ["name", "kind"]


class RoleFilter(StrictFilterSet):
    """These are the filters of `/roles/`."""

    class Meta:
        model = Role
        fields = ["name"]


class MembershipFilter(StrictFilterSet):
    """These are the filters of `/memberships/`."""

    role = filters.CharFilter("role__name")
    member = filters.CharFilter("member__username")

    class Meta:
        model = Membership
        fields = ["source"]


class RoleAndServerFilter(StrictFilterSet):
    """This is the base of the filter sets for rows that name a role and a server."""

    role = filters.CharFilter("role__name")
    server = filters.CharFilter("server__slug", help_text="Rows for all servers do not match.")


class GrantFilter(RoleAndServerFilter):
    """These are the filters of `/grants/`."""

    member = filters.CharFilter("member__username", help_text="Grants to the member's roles do not match.")

    class Meta:
        model = Grant
        fields = ["deny", "up_to"]


class ApproverFilter(RoleAndServerFilter):
    """These are the filters of `/approvers/`."""

    class Meta:
        model = Approver
        fields: list[str] = []


class RuleFilter(RoleAndServerFilter):
    """These are the filters of `/rules/`."""

    class Meta:
        model = Rule
        fields = ["kind", "argument"]


class LimitFilter(RoleAndServerFilter):
    """These are the filters of `/limits/`."""

    class Meta:
        model = Limit
        fields = ["each", "per"]


class TokenFilter(StrictFilterSet):
    """These are the filters of `/tokens/`."""

    member = filters.CharFilter("member__username")
    state = filters.ChoiceFilter(choices=Token.State.choices, method="filter_by_state")

    class Meta:
        model = Token
        fields = ["kind", "host", "name"]

    def filter_by_state(self, tokens: QuerySet[Token], name: str, state: str) -> QuerySet[Token]:
        conditions: dict[str, Q] = {
            Token.State.LIVE: Q(revoked_at=None, expires_at__gt=now()),
            Token.State.EXPIRED: Q(revoked_at=None, expires_at__lte=now()),
            Token.State.REVOKED: Q(revoked_at__isnull=False),
        }
        return tokens.filter(conditions[state])


class ServerFilter(StrictFilterSet):
    """These are the filters of `/servers/`."""

    owner = filters.CharFilter("owner__username")

    class Meta:
        model = Server
        fields = ["slug", "enabled"]


class ToolFilter(StrictFilterSet):
    """These are the filters of `/tools/`."""

    may_be_blank = ("server", "kind", "grade", "name")

    server = filters.CharFilter("server__slug")
    name = filters.CharFilter(method="filter_by_name", help_text=TOOL_HELP)

    class Meta:
        model = Tool
        fields = ["kind", "grade", "exposed_name"]

    def filter_by_name(self, tools: QuerySet[Tool], name: str, text: str) -> QuerySet[Tool]:
        return tools.filter(pk__in=_find_tool_ids(text))


class SecretFilter(StrictFilterSet):
    """These are the filters of `/secrets/`."""

    class Meta:
        model = Secret
        fields = ["name", "source"]


class ExposureFilter(StrictFilterSet):
    """These are the filters of `/exposures/`."""

    class Meta:
        model = Exposure
        fields = ["state"]


class CheckFilter(StrictFilterSet):
    """These are the filters of `/checks/`."""

    skill = filters.CharFilter("skill__name")
    account = filters.CharFilter("account__username")

    class Meta:
        model = Check
        fields = ["name", "load"]


class ApprovalFilter(StrictFilterSet):
    """These are the filters of `/approvals/`."""

    may_be_blank = ("state", "kind")

    requester = filters.CharFilter("requester__username")
    server = filters.CharFilter("tool__server__slug")
    tool = filters.CharFilter(method="filter_by_tool", help_text=TOOL_HELP)

    class Meta:
        model = Approval
        fields = ["state", "kind", "grade"]

    def filter_by_tool(self, approvals: QuerySet[Approval], name: str, text: str) -> QuerySet[Approval]:
        return approvals.filter(tool__in=_find_tool_ids(text))


class ChannelFilter(StrictFilterSet):
    """These are the filters of `/channels/`."""

    class Meta:
        model = Channel
        fields = ["name", "kind"]


class DeliveryFilter(StrictFilterSet):
    """These are the filters of `/deliveries/`."""

    may_be_blank = ("state",)

    channel = filters.CharFilter("channel__name")

    class Meta:
        model = Delivery
        fields = ["state"]


class EventFilter(StrictFilterSet):
    """These are the filters of `/events/`."""

    may_be_blank = (
        *("member", "since", "until", "kind", "subject", "server", "tool"),
        *("grade", "outcome", "host", "session", "trace_id", "ticket"),
    )

    member = filters.CharFilter("actor")
    tool = filters.CharFilter(method="filter_by_tool", help_text=TOOL_HELP)
    since = ClampedDateTimeFilter("at", "gte")
    until = ClampedDateTimeFilter("at", "lt")
    grade = filters.ChoiceFilter(choices=GRADES)
    outcome = filters.ChoiceFilter(choices=[(outcome.value, label) for outcome, label in OUTCOME_LABELS.items()])

    class Meta:
        model = Event
        fields = ["kind", "subject", "server", "grade", "outcome", "host", "session", "trace_id", "ticket"]

    def filter_by_tool(self, events: QuerySet[Event], name: str, text: str) -> QuerySet[Event]:
        names = parse_tool_filter(text)
        own_names_by_server = defaultdict[str, list[str]](list)
        # A skill's two names follow from each other, so the events of a deleted one are found too.
        skill_prefix = format_exposed_prefix(SKILLS_SERVER)
        own_names_by_server[SKILLS_SERVER] = [tool_name.removeprefix(skill_prefix) for tool_name in names]
        for tool in _find_tools(text):
            own_names_by_server[tool.server].append(tool.name)
        condition = Q(tool__in=names)
        for server, own_names in own_names_by_server.items():
            condition |= Q(server=server, tool__in=own_names)
        return events.filter(condition)


class ChangeFilter(EventFilter):
    """These are the filters of `/changes/`."""

    class Meta(EventFilter.Meta):
        model = Change


def _find_tools(text: str) -> list[KnownTool]:
    """Return the tools and skills that a filter's names and patterns match, by either name."""
    patterns = Patterns(parse_tool_filter(text))
    return [tool for tool in load_tool_directory().tools if tool.name in patterns or tool.exposed_name in patterns]


def _find_tool_ids(text: str) -> list[int]:
    """Return the ids of the tools that a filter's text matches, without the skills."""
    return [tool.id for tool in _find_tools(text) if tool.server != SKILLS_SERVER]
