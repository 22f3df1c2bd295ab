"""This module holds the base class for the tables of rows that are edited on their parent's page."""

from typing import Any

from django.http import HttpRequest
from unfold.admin import TabularInline

from mcpcenter.console.admin_base.permissions import PermissionMixin
from mcpcenter.console.forms.posted_values import parse_number


class CenterInline(PermissionMixin, TabularInline):
    """This inline follows the center's permissions, and lets a link fill in its first new row."""

    hide_title = True
    prefill_field = ""  # The field that a link may fill in, as in `?server=3`.

    def get_permission_subject(self, obj: Any) -> Any:
        return self.model  # The admin gives an inline its parent's row.

    def list_prefilled_rows(self, request: HttpRequest) -> list[dict[str, str]]:
        """Return the initial values of the new row that the link asks for.

        There is none once the form is posted, or the row would pass for an unchanged one and not be saved.
        """
        if request.method != "GET":
            return []
        row_id = parse_number(request.GET.get(self.prefill_field, ""))
        return [] if row_id is None else [{self.prefill_field: str(row_id)}]

    def get_formset(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        formset = super().get_formset(request, obj, **kwargs)
        for field in formset.form.base_fields.values():
            field.widget.attrs["aria-label"] = field.label  # The label is shown only as the column's heading.
        return formset

    def get_extra(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> int:
        return len(self.list_prefilled_rows(request))
