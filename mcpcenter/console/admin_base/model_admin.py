"""This module holds the base classes of all the console's admins."""

import json
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import path, reverse
from django.utils.http import urlencode
from django.utils.text import capfirst
from django.views.decorators.http import require_POST

from mcpcenter.actions import edits
from mcpcenter.actions.change_events import format_subject
from mcpcenter.console.actor import get_actor
from mcpcenter.console.admin_base.list_filters import StrictFilterAdmin
from mcpcenter.console.admin_base.permissions import PermissionMixin
from mcpcenter.console.admin_base.saving import SavingAdmin
from mcpcenter.console.display.empty_lists import EMPTY_LIST_TEXTS
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.editing.name_confirmation import build_flag_rows
from mcpcenter.console.links import get_page_url
from mcpcenter.models import AuditedModel
from mcpcenter.queries.policy.name_flags import collect_row_flags


class CenterAdmin(PermissionMixin, StrictFilterAdmin, SavingAdmin):
    """This admin shows only the rows that the user may see, and makes every change through an action."""

    list_per_page = 50
    warn_unsaved_form = True
    conditional_fields: dict[str, str] = {}
    change_form_template = "console/change_form.html"

    @property
    def empty_list_text(self) -> Any:
        return EMPTY_LIST_TEXTS.get(self.opts.model_name, "")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        changelist.is_for_admin = get_actor(request).is_admin  # Unfold gives an empty list's template no user.
        return changelist

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, *(obj.immutable_fields if isinstance(obj, AuditedModel) else ())]

    def get_row_or_404(self, request: HttpRequest, object_id: str) -> Any:
        row = self.get_object(request, object_id)
        if row is None:
            raise Http404
        return row

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> HttpResponse:
        raise Http404

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        row = context["original"]
        # A read-only field is not in the form, where the conditions of other fields look for its value.
        names = re.findall(r"(\w+) [!=]= ", " ".join(self.conditional_fields.values()))
        context["conditions_values"] = json.dumps({name: getattr(row, name, None) for name in names})
        if row and request.method != "POST":  # A posted row holds what was typed, which may not even be valid.
            actor = get_actor(request)
            context["flags"] = build_flag_rows(collect_row_flags(row, actor), actor)
        return super().render_change_form(request, context, *args, **kwargs)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        rows = [row for obj in objs for row in (obj, *edits.list_dependents(obj))]
        counts = Counter(row._meta.verbose_name_plural for row in rows)
        return [f"{capfirst(row._meta.verbose_name)}: {row}" for row in rows], counts, set(), []

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self.get_row_or_404(request, object_id)
        if not isinstance(row, AuditedModel):  # The log has no changes of it, as for a delivery.
            return redirect(get_page_url(row))
        subject = format_subject(row)
        return redirect(f"{reverse('admin:mcpcenter_change_changelist')}?{urlencode({'subject': subject})}")

    def build_action_route(self, action: str, handler: Callable[[HttpRequest, Any], HttpResponse]) -> Any:
        """Return the route to which a button on a row's page posts. If the action is refused, that page says why."""

        @require_POST
        def view(request: HttpRequest, object_id: str) -> HttpResponse:
            row = self.get_row_or_404(request, object_id)
            try:
                return handler(request, row)
            except ValidationError as error:
                show_error(request, error)
                return redirect(get_page_url(row))

        name = f"{self.opts.app_label}_{self.opts.model_name}_{action}"
        return path(f"<int:object_id>/{action}/", self.admin_site.admin_view(view), name=name)

    def render(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def render_secret_once(
        self, request: HttpRequest, title: Any, text: str, advice: Any, next_page: str
    ) -> HttpResponse:
        """Show a new token or link in the response itself, so that it is kept in no session or cookie."""
        return self.render(
            request, "console/show_once.html", title=title, text=text, advice=advice, next_page=next_page
        )


class ReadOnlyAdmin(CenterAdmin):
    """This admin gives each row a page to read, in place of a form."""

    page_template: str

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        if object_id is None or request.method == "POST":
            raise PermissionDenied
        return self.render_row(request, self.get_row_or_404(request, object_id))

    def render_row(self, request: HttpRequest, row: Any, **extra_context: Any) -> HttpResponse:
        context = {"title": str(row), "opts": self.opts, "original": row, "row": row}
        context |= self.build_row_context(request, row)
        return self.render(request, self.page_template, **context, **extra_context)

    def build_row_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """Return what `page_template` needs besides the row."""
        return {}
