"""Saying so when a list page is asked for a filter that it does not have."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.views.main import ERROR_FLAG, IGNORED_PARAMS, PAGE_VAR, SEARCH_VAR
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from unfold.admin import ModelAdmin

from mcpcenter.models.base import is_storable
from mcpcenter.queries.query_parameters import find_parameter_errors, format_unknown_parameter


def is_valid_query(request: HttpRequest, form: forms.Form) -> bool:
    """Return whether a search form applies the whole query. Show the errors that have no visible field."""
    errors = find_parameter_errors(request.GET, form.fields)
    for field in form.hidden_fields():
        errors.setdefault(field.name, [f"{field.name}: {error}" for error in field.errors])
    texts = [text for texts in errors.values() for text in texts]
    for text in texts:
        messages.error(request, text)
    return form.is_valid() and not texts


class AppliedRelatedFilter(admin.RelatedOnlyFieldListFilter):
    """The admin neither shows nor applies a filter that has fewer than two choices. This one applies when asked for."""

    def has_output(self) -> bool:
        return bool(self.used_parameters) or super().has_output()


class MemberFilter(admin.SimpleListFilter):
    """Applies `?member=NAME`, as the API's lists and the list of calls do. It is shown only while it is applied."""

    title = gettext_lazy("member")
    parameter_name = "member"
    column = "member__username"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        name = self.value()
        return [] if name is None else [(name, name)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        name = self.value()
        return queryset.filter(**{self.column: name}) if is_storable(name) else queryset.none()


class ActorFilter(MemberFilter):
    column = "actor"


def _parameter_of(list_filter: Any) -> str:
    if isinstance(list_filter, tuple):
        return str(list_filter[0])
    return list_filter if isinstance(list_filter, str) else str(list_filter.parameter_name)


class CheckedListAdmin(ModelAdmin):
    """The admin drops a query that it cannot apply and lists every row. This one says that it has done so."""

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return [
            (each[0], AppliedRelatedFilter)
            if isinstance(each, tuple) and each[1] is admin.RelatedOnlyFieldListFilter
            else each
            for each in super().get_list_filter(request)
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        names = [_parameter_of(each) for each in self.list_filter]
        known = [*names, *([SEARCH_VAR] if self.search_fields else [])]
        paging = {PAGE_VAR, ERROR_FLAG, *IGNORED_PARAMS} - {SEARCH_VAR}
        # Only the page's own filters: the admin would also filter by any column, including those that it never shows.
        unknown = [name for name in request.GET if name not in paging and name.partition("__")[0] not in known]
        if unknown:
            messages.error(request, format_unknown_parameter(unknown[0], known))
            return self._list_all(request)
        response: HttpResponse = super().changelist_view(request, extra_context)
        if response.get("Location", "").endswith(f"?{ERROR_FLAG}=1"):
            return self._list_all(request)
        return response

    def _list_all(self, request: HttpRequest) -> HttpResponse:
        messages.error(request, _("The filter could not be applied, so this list is not filtered."))
        return redirect(request.path)
