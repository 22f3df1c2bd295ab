"""This module saves and deletes rows from the admin's forms, through the actions that record each change.

Every tool call waits for the audit log's lock, so a request holds it only while its rows and events are written. The
form is merged with other people's changes, validated and rendered outside the lock. Under the lock, the rows that the
form was based on are checked to be unchanged. If they have changed, the form is processed again from the start.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from django import forms
from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from unfold.admin import ModelAdmin

from mcpcenter.actions import edits
from mcpcenter.actions.row_writes import Conflict
from mcpcenter.console.actor import get_actor
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.editing.concurrent_edits import (
    SHOWN_VALUES_FIELD,
    FormMerge,
    encode_shown_values,
    list_posted_ids,
)
from mcpcenter.console.editing.effect_preview import build_preview_page
from mcpcenter.console.editing.watched_rows import RowsChanged, WatchedRows
from mcpcenter.models import AuditedModel
from mcpcenter.models.tool_name_resolution import AccessGrantingModel
from mcpcenter.queries.auth.actor import Actor

MAX_SAVE_ATTEMPTS = 3
DjangoModelAdmin: Any = admin.ModelAdmin  # Its type stubs lack the private views that are called here.


@dataclass(slots=True)
class Submission:
    """This is the state of one attempt to save a posted form. It is kept on the request, as `request.submission`."""

    watched_rows: WatchedRows = field(default_factory=WatchedRows)
    saved_row: AuditedModel | None = None
    error: ValidationError | None = None  # Why the save was refused, for the form to show.


@dataclass(frozen=True, slots=True)
class InlineChanges:
    """These are the rows of one inline that a valid form deletes, and those that it adds or changes."""

    parent_field: str
    deleted_rows: list[AuditedModel]
    changed_rows: list[AuditedModel]

    @classmethod
    def from_formset(cls, formset: Any) -> Self:
        changed_rows = formset.save(commit=False)
        return cls(formset.fk.name, formset.deleted_objects, changed_rows)

    def save(self, parent: AuditedModel, *, by: Actor) -> None:
        for row in self.deleted_rows:
            edits.delete(row, by=by)
        for row in self.changed_rows:
            setattr(row, self.parent_field, parent)  # A new parent had no id when the form was read.
            if isinstance(row, AccessGrantingModel) and row._state.adding:
                row.readings = {}  # Its tool names are resolved again, since a discovery may have followed validation.
            edits.save(row, by=by)


class _PreviewNeeded(Exception):
    """This ends the admin's view before anything is saved, to show the change's effect first."""

    def __init__(self, page: HttpResponse) -> None:
        self.page = page


class _AdminWithoutTransaction(DjangoModelAdmin):
    """This class leaves out the transaction that Django opens round a whole POST, which on SQLite is the log's lock."""

    def changeform_view(
        self, request: HttpRequest, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        return self._changeform_view(request, object_id, form_url, extra_context)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        return self._delete_view(request, object_id, extra_context)


# The order of the bases puts `_AdminWithoutTransaction` between Unfold's views and Django's.
class SavingAdmin(ModelAdmin, _AdminWithoutTransaction):
    """This admin saves a row with its inlines in one short transaction, and never undoes someone else's change."""

    actions = None  # The admin's bulk actions would bypass the audit log.
    previews_changes = False  # Whether a change's effect is shown before it is saved.

    def save_row(self, request: HttpRequest, row: Any, form: Any) -> None:
        """Save the page's own row. This runs under the log's lock."""
        edits.save(row, by=get_actor(request))

    def delete_row(self, request: HttpRequest, row: Any) -> None:
        edits.delete(row, by=get_actor(request))

    def respond_after_save(self, request: HttpRequest, row: Any, response: HttpResponse) -> HttpResponse:
        """Return the response to a committed save. Slow work belongs here, because the log's lock is released."""
        return response

    def changeform_view(
        self, request: Any, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> Any:
        view = partial(super().changeform_view, request, object_id, form_url, extra_context)
        if request.method != "POST":
            return view()
        try:
            response = self._submit(request, object_id, view)
        except _PreviewNeeded as preview:
            return preview.page
        except ValidationError as error:
            # Show the form again as it was typed, with what others have changed meanwhile.
            request.submission.error = error
            return view()
        saved_row = request.submission.saved_row
        return self.respond_after_save(request, saved_row, response) if saved_row else response

    def _submit(self, request: HttpRequest, object_id: str | None, view: Callable[[], HttpResponse]) -> HttpResponse:
        """Process a posted form, and start again if someone changes one of its rows before it is saved."""
        attempt = partial(self._submit_once, request, request.POST, object_id, view)
        for _retry in range(MAX_SAVE_ATTEMPTS - 1):
            with suppress(RowsChanged):
                return attempt()
        return attempt()

    def _submit_once(
        self, request: Any, posted: QueryDict, object_id: str | None, view: Callable[[], HttpResponse]
    ) -> HttpResponse:
        request.POST = posted
        request.submission = Submission()
        if object_id:
            self._merge_changes_of_others(request, unquote(object_id))
        response = view()
        if request.submission.saved_row is None:
            request.submission.watched_rows.require_unchanged()  # Such a change may be why the form is invalid.
        return response

    def _merge_changes_of_others(self, request: Any, object_id: str) -> None:
        """Bring the posted form up to date with its stored rows, and watch those. Raise Conflict on a clash."""
        row = self.get_object(request, object_id)
        if row is None or not self.has_change_permission(request, row):
            return
        request.submission.watched_rows.add([row])
        merge = FormMerge(request.POST)
        if request.POST.get("revision", "") not in ("", str(row.revision)):
            merge.merge_main_row(self.get_form(request, row, change=True)(instance=row))
        for formset, inline in self.get_formsets_with_inlines(request, row):
            prefix = formset.get_default_prefix()
            children = inline.get_queryset(request).filter(**{formset.fk.name: row})
            stored_rows = {child.pk: child for child in children.filter(pk__in=list_posted_ids(request.POST, prefix))}
            request.submission.watched_rows.add(stored_rows.values())
            merge.merge_inline(prefix, formset.form, stored_rows)
        request.POST = merge.build_data()
        if merge.conflicts:
            raise Conflict([ValidationError(text) for text in merge.conflicts])

    def get_form(self, request: Any, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form_class: Any = super().get_form(request, obj, change, **kwargs)
        submission: Submission | None = getattr(request, "submission", None)
        if submission is None or submission.error is None:
            return form_class
        error_messages = submission.error.messages

        def clean(self: forms.BaseForm) -> None:
            raise ValidationError(error_messages)

        return type(form_class.__name__, (form_class,), {"clean": clean})

    def get_formset_kwargs(self, request: HttpRequest, obj: Any, inline: Any, prefix: str) -> dict[str, Any]:
        options: dict[str, Any] = super().get_formset_kwargs(request, obj, inline, prefix)
        if request.method == "POST":  # Rows that others added may have pushed the posted ones off their page.
            options["queryset"] = options["queryset"].filter(pk__in=list_posted_ids(request.POST, prefix))
        return options

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        if context["original"]:
            context["posted_revision"] = request.POST.get("revision")
            context["shown_values"] = request.POST.get(SHOWN_VALUES_FIELD) or partial(_encode_page_values, context)
        return super().render_change_form(request, context, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """Do nothing, because `save_related` saves the row in one transaction with its inlines."""

    def save_related(self, request: Any, form: Any, formsets: Any, change: bool) -> None:
        submission: Submission = request.submission
        # Validation has read the rows that the form refers to, such as a service account's owner.
        submission.watched_rows.add(value for value in form.cleaned_data.values() if isinstance(value, AuditedModel))

        def save(row: AuditedModel, inlines: list[InlineChanges]) -> None:
            with edits.saving(row, by=get_actor(request)):
                submission.watched_rows.require_unchanged()
                self.save_row(request, row, form)
                for inline in inlines:
                    inline.save(row, by=get_actor(request))

        self._preview_or_apply(request, save, form.instance, list(map(InlineChanges.from_formset, formsets)))
        submission.saved_row = form.instance

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        try:
            return super().delete_view(request, object_id, extra_context)
        except _PreviewNeeded as preview:
            return preview.page
        except self.model.DoesNotExist:  # Someone else has just deleted it.
            raise Http404 from None
        except ValidationError as error:
            show_error(request, error)
            return redirect(request.path)

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self._preview_or_apply(request, partial(self.delete_row, request), obj)

    def _preview_or_apply(self, request: HttpRequest, change: Callable[..., None], *rows: Any) -> None:
        """Call `change` with the rows, unless its effect must be shown first."""
        if self.previews_changes:
            # A dry run rolls back only the database, so it gets copies of the rows.
            dry_run = partial(change, *deepcopy(rows))
            if page := build_preview_page(self.admin_site, request, dry_run, get_actor(request)):
                raise _PreviewNeeded(page)
        change(*rows)

    def _skip_admin_log(self, *args: Any, **kwargs: Any) -> Any:
        """Write nothing to Django's own log of changes, because the audit log has them all."""

    log_addition = log_change = log_deletions = _skip_admin_log


def _encode_page_values(context: Any) -> str:
    """Return the digests of the values that a change form shows, its inlines included."""
    page_forms = [context["adminform"].form]
    for inline in context["inline_admin_formsets"]:
        page_forms += inline.formset.initial_forms
    return encode_shown_values(page_forms)
