"""The one base that sends the admin's reads through `visible`, and all its writes through the actions."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import path, reverse
from django.utils.http import urlencode
from django.utils.text import capfirst
from django.views.decorators.http import require_POST
from unfold.admin import TabularInline

from audit.log import log_transaction
from mcpcenter.actions import edits
from mcpcenter.actions.changes import format_subject
from mcpcenter.actions.rows import Conflict
from mcpcenter.console.admin_base.list_filters import CheckedListAdmin
from mcpcenter.console.display import empty_lists
from mcpcenter.console.editing import concurrent_edits
from mcpcenter.console.editing.effect_preview import ask_first
from mcpcenter.console.editing.name_confirmation import build_flag_rows
from mcpcenter.console.forms.fields import LinesField, PairLinesField
from mcpcenter.models.base import PairsField, TextsField
from mcpcenter.queries.auth.actor import Actor, Interface
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.policy.name_flags import collect_row_flags


def get_actor(request: HttpRequest) -> Actor:
    return Actor.from_request(request, Interface.CONSOLE)


class Governed:
    model: Any

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return select_visible(get_actor(request), self.model)

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.LIST, self.model)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if isinstance(db_field, TextsField | PairsField):
            field_class = LinesField if isinstance(db_field, TextsField) else PairLinesField
            return field_class(label=capfirst(db_field.verbose_name), help_text=db_field.help_text)
        if db_field.is_relation:
            kwargs["queryset"] = select_visible(get_actor(request), db_field.related_model)
        field = super().formfield_for_dbfield(db_field, request, **kwargs)  # type: ignore[misc]
        if field and db_field.is_relation:
            field.widget = field.widget.widget  # Without the pop-ups that edit the other table.
        return field


class Inline(Governed, TabularInline):
    hide_title = True
    offered_by = ""  # The field for which a link may offer a first row, as in `?server=3`.

    def offered_rows(self, request: HttpRequest) -> list[dict[str, str]]:
        """None once the form is posted, or the row would pass for an unchanged one."""
        key = request.GET.get(self.offered_by, "") if request.method == "GET" else ""
        return [{self.offered_by: key}] if re.fullmatch(r"[0-9]{1,9}", key) else []

    def get_formset(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> Any:
        formset = super().get_formset(request, obj, **kwargs)
        for field in formset.form.base_fields.values():
            field.widget.attrs["aria-label"] = field.label  # It is shown only as the column's heading.
        return formset

    def get_extra(self, request: HttpRequest, obj: Any = None, **kwargs: Any) -> int:
        return len(self.offered_rows(request))

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.ADD, self.model)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.CHANGE, self.model)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.DELETE, self.model)


class CenterAdmin(Governed, CheckedListAdmin):
    actions = None  # The admin's bulk actions would bypass the record.
    previews_changes = False  # Whether a change's effect is shown before it is saved.

    list_per_page = 50
    warn_unsaved_form = True
    conditional_fields: dict[str, str] = {}
    change_form_template = "console/change_form.html"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return has_permission(get_actor(request), Verb.ADD, self.model)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.CHANGE, obj or self.model)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return has_permission(get_actor(request), Verb.DELETE, obj or self.model)

    @property
    def when_empty(self) -> Any:
        return empty_lists.ADVICE.get(self.opts.model_name, "")

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return [*self.readonly_fields, *getattr(obj, "fixed", ())]

    def row_or_404(self, request: HttpRequest, object_id: str) -> Any:
        if (row := self.get_object(request, object_id)) is None:
            raise Http404
        return row

    def _get_obj_does_not_exist_redirect(self, request: HttpRequest, opts: Any, object_id: str) -> HttpResponse:
        raise Http404

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        view = super().changeform_view
        if request.method != "POST":
            return view(request, object_id, form_url, extra_context)

        def posting() -> Any:
            if object_id:
                self._merge_changes_of_others(request, unquote(object_id))
            return view(request, object_id, form_url, extra_context)

        try:
            response = self._post(request, posting)
        except ValidationError as refusal:
            # Show the form again as it was typed, with what others have changed meanwhile.
            request.refusal = refusal
            return view(request, object_id, form_url, extra_context)
        saved = getattr(request, "saved", None)
        return self.respond_after_save(request, saved, response) if saved else response

    def _merge_changes_of_others(self, request: Any, object_id: str) -> None:
        """Bring the posted form up to date, under the lock that it is saved under. Raises Conflict."""
        row = self.get_object(request, object_id)
        if row is None or not self.has_change_permission(request, row):
            return
        merge = concurrent_edits.Merge(request.POST)
        revision = request.POST.get("revision", "")
        if revision.isdecimal() and revision != str(row.revision):
            merge.take_main(self.get_form(request, row, change=True)(instance=row))
        for formset, inline in self.get_formsets_with_inlines(request, row):
            prefix = formset.get_default_prefix()
            rows = inline.get_queryset(request).filter(pk__in=concurrent_edits.posted_ids(request.POST, prefix))
            stored = {str(each.pk): each for each in rows.filter(**{formset.fk.name: row})}
            merge.take_inline(prefix, formset.form, stored)
        request.POST = merge.result()
        if merge.conflicts:
            raise Conflict([ValidationError(text) for text in merge.conflicts])

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        options: dict[str, Any] = super().get_formset_kwargs(request, obj, inline, prefix)
        if request.method == "POST":  # Rows that others added may have pushed the posted ones off their page.
            options["queryset"] = options["queryset"].filter(pk__in=concurrent_edits.posted_ids(request.POST, prefix))
        return options

    def _post(self, request: Any, view: Callable[[], HttpResponse]) -> HttpResponse:
        def trial() -> None:
            request.is_trial = True
            try:
                view()
            finally:
                request.is_trial, request.saved = False, None

        if self.previews_changes and (question := ask_first(self.admin_site, request, trial, get_actor(request))):
            return question
        with log_transaction():
            return view()

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        # A field that is only shown is not in the form, where conditions on other fields look for its value.
        names = re.findall(r"(\w+) [!=]= ", " ".join(self.conditional_fields.values()))
        context["conditions_values"] = json.dumps({name: getattr(context["original"], name, None) for name in names})
        if row := context["original"]:
            actor = get_actor(request)
            is_posted = request.method == "POST"
            # A posted row holds what was typed, which may not even be valid.
            context["flags"] = () if is_posted else build_flag_rows(collect_row_flags(row, actor), actor)
            context["posted_revision"] = request.POST.get("revision")
            context["shown_values"] = request.POST.get(concurrent_edits.SHOWN) or partial(self._shown_values, context)
        return super().render_change_form(request, context, *args, **kwargs)

    @staticmethod
    def _shown_values(context: Any) -> str:
        inline_forms = [form for inline in context["inline_admin_formsets"] for form in inline.formset.initial_forms]
        return concurrent_edits.shown_values([context["adminform"].form, *inline_forms])

    def message_user(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        if not getattr(request, "is_trial", False):
            super().message_user(request, *args, **kwargs)

    def respond_after_save(self, request: HttpRequest, row: Any, response: HttpResponse) -> HttpResponse:
        """For slow work, which must not hold the log's head."""
        return response

    def get_form(self, request: Any, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        if refusal := getattr(request, "refusal", None):

            def clean(self: forms.BaseForm) -> None:
                raise ValidationError(refusal.messages)

            return type(form.__name__, (form,), {"clean": clean})
        return form

    def save_model(self, request: Any, obj: Any, form: Any, change: bool) -> None:
        if change and request.POST.get("revision", "").isdecimal():
            obj.revision = int(request.POST["revision"])
        self.write(request, obj, form)
        request.saved = obj

    def write(self, request: HttpRequest, row: Any, form: Any) -> None:
        edits.save(row, by=get_actor(request))

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        rows = formset.save(commit=False)
        for row in formset.deleted_objects:
            edits.delete(row, by=get_actor(request))
        for row in rows:
            edits.save(row, by=get_actor(request))

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        try:
            view = partial(super().delete_view, request, object_id, extra_context)
            return self._post(request, view) if request.method == "POST" else view()
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return redirect(request.path)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        edits.delete(obj, by=get_actor(request))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        rows = [row for obj in objs for row in (obj, *edits.list_dependents(obj))]
        counts = Counter(row._meta.verbose_name_plural for row in rows)
        return [f"{capfirst(row._meta.verbose_name)}: {row}" for row in rows], counts, set(), []

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        subject = format_subject(self.row_or_404(request, object_id))
        return redirect(f"{reverse('admin:mcpcenter_change_changelist')}?{urlencode({'subject': subject})}")

    def _keep_no_second_log(self, *args: Any, **kwargs: Any) -> Any:
        """The audit log has it all."""

    log_addition = log_change = log_deletions = _keep_no_second_log

    def build_action_route(self, verb: str, act: Callable[[HttpRequest, Any], HttpResponse]) -> Any:
        """The address to which a row's page posts to do one named thing."""

        @require_POST
        def view(request: HttpRequest, object_id: str) -> HttpResponse:
            row = self.row_or_404(request, object_id)
            try:
                return act(request, row)
            except ValidationError as refusal:
                messages.error(request, " ".join(refusal.messages))
                return redirect(get_page_url(row))

        name = f"{self.opts.app_label}_{self.opts.model_name}_{verb}"
        return path(f"<int:object_id>/{verb}/", self.admin_site.admin_view(view), name=name)

    def render(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        return TemplateResponse(request, template, self.admin_site.each_context(request) | context)

    def show_once(self, request: HttpRequest, title: Any, text: str, advice: Any, next_page: str) -> HttpResponse:
        """In the response itself, so that the text is kept in no session or cookie."""
        return self.render(
            request, "console/show_once.html", title=title, text=text, advice=advice, next_page=next_page
        )


class ShownAdmin(CenterAdmin):
    """A table whose rows have a page to read, and no form."""

    page_template: str

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        if object_id is None or request.method == "POST":
            raise PermissionDenied
        return self.show(request, self.row_or_404(request, object_id))

    def show(self, request: HttpRequest, row: Any) -> HttpResponse:
        about = {"title": str(row), "opts": self.opts, "original": row, "row": row}
        return self.render(request, self.page_template, **about, **self.page_context(request, row))

    def page_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}


def get_page_url(row: Model) -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_change", args=[row.pk])
