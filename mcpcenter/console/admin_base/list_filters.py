"""This module filters the console's lists, and tells the user when a filter in the URL cannot be applied."""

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
from mcpcenter.queries.unknown_parameters import find_parameter_errors, format_unknown_parameter


def validate_search(request: HttpRequest, form: forms.Form) -> bool:
    """Return whether a search form applies the whole query. Show the errors that have no visible field."""
    errors = find_parameter_errors(request.GET, form.fields)
    for field in form.hidden_fields():
        errors.setdefault(field.name, [f"{field.name}: {error}" for error in field.errors])
    texts = [text for texts in errors.values() for text in texts]
    for text in texts:
        messages.error(request, text)
    return form.is_valid() and not texts


class AlwaysAppliedRelatedFilter(admin.RelatedOnlyFieldListFilter):
    """This filter applies whenever the URL asks for it. The admin's own is ignored if it has fewer than two choices."""

    def has_output(self) -> bool:
        return bool(self.used_parameters) or super().has_output()


class MemberFilter(admin.SimpleListFilter):
    """This filter applies `?member=NAME`, as the API's lists and the list of calls do. It is shown only when used."""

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
    """This filter applies `?member=NAME` to a table that holds the name in its `actor` column."""

    column = "actor"


def _get_parameter_name(list_filter: Any) -> str:
    """Return the query parameter of an entry in `list_filter`."""
    if isinstance(list_filter, tuple):
        return str(list_filter[0])
    return list_filter if isinstance(list_filter, str) else str(list_filter.parameter_name)


def _make_always_applied(list_filter: Any) -> Any:
    if isinstance(list_filter, tuple) and list_filter[1] is admin.RelatedOnlyFieldListFilter:
        return list_filter[0], AlwaysAppliedRelatedFilter
    return list_filter


class StrictFilterAdmin(ModelAdmin):
    """This admin says so when it cannot apply a query. Django's drops the query and silently lists every row."""

    def get_list_filter(self, request: HttpRequest) -> list[Any]:
        return list(map(_make_always_applied, super().get_list_filter(request)))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        # Only the page's own filters count. The admin would filter by any column, including those that it never shows.
        known = list(map(_get_parameter_name, self.list_filter))
        if self.search_fields:
            known.append(SEARCH_VAR)
        paging = {PAGE_VAR, ERROR_FLAG, *IGNORED_PARAMS} - {SEARCH_VAR}
        unknown = [name for name in request.GET if name not in paging and name.partition("__")[0] not in known]
        if unknown:
            messages.error(request, format_unknown_parameter(unknown[0], known))
            return self._redirect_to_unfiltered_list(request)
        response: HttpResponse = super().changelist_view(request, extra_context)
        if response.get("Location", "").endswith(f"?{ERROR_FLAG}=1"):
            return self._redirect_to_unfiltered_list(request)
        return response

    def _redirect_to_unfiltered_list(self, request: HttpRequest) -> HttpResponse:
        messages.error(request, _("The filter could not be applied, so this list is not filtered."))
        return redirect(request.path)
