"""This module merges a posted form with the changes that someone else made while its page was open.

The page carries a digest of each value that it showed. So the fields that its editor left alone can be told from those
that they changed, and get the values that are stored now before Django reads the form.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from django import forms
from django.http import QueryDict
from django.utils.translation import gettext as _

from mcpcenter.console.forms.posted_values import normalize_newlines, parse_number
from mcpcenter.models.base import format_edit_conflict

SHOWN_VALUES_FIELD = "_shown"
MAX_FORM_COUNT_DIGITS = 4
Inputs = dict[str, list[str]]  # The values of a field's HTML inputs, by what follows the field's name in their names.
Digests = dict[str, str]  # The digests of a row's values, by field.


def encode_shown_values(page_forms: Iterable[Any]) -> str:
    """Return the hidden value that says what these unbound forms show of their stored rows."""
    stored_forms = [form for form in page_forms if not form.instance._state.adding]
    shown = {_build_row_key(form, form.instance.pk): _digest_stored_values(form) for form in stored_forms}
    return msgspec.json.encode(shown).decode()


def list_posted_ids(data: QueryDict, prefix: str) -> list[int]:
    """Return the id of each stored row in a formset's data, in order. One that is not an id is given as 0."""
    count = _parse_form_count(data.get(f"{prefix}-INITIAL_FORMS", "")) or 0
    return [parse_number(data.get(f"{prefix}-{index}-id", "")) or 0 for index in range(count)]


class FormMerge:
    """This class brings posted data up to date with what is stored. `conflicts` says what its editor must see first."""

    def __init__(self, posted: QueryDict) -> None:
        self._data = posted.copy()
        self.conflicts: list[str] = []
        try:
            self._shown = msgspec.json.decode(posted.get(SHOWN_VALUES_FIELD, "{}"), type=dict[str, Digests])
        except ValueError:
            self._shown = {}

    def build_data(self) -> QueryDict:
        """Return the merged data, as if it came from a page that showed the values that are stored now."""
        self._data[SHOWN_VALUES_FIELD] = msgspec.json.encode(self._shown).decode()
        return self._data

    def merge_main_row(self, form: Any) -> None:
        """Merge the page's own row, given its unbound form. Where both changed a field, what was typed stays."""
        self.conflicts.append(format_edit_conflict(form.instance))
        self._data["revision"] = str(form.instance.revision)
        for field in self._merge_untouched_fields(form):
            details = {"field": field.label, "value": _format_inputs(field, _build_stored_inputs(field))}
            self.conflicts.append(_('They set "%(field)s" to: %(value)s. Saving again replaces that.') % details)

    def merge_inline(self, prefix: str, form_class: Any, stored_rows: dict[int, Any]) -> None:
        """Merge an inline's rows, given those that are stored, by id. Where both changed a field, the stored stays."""
        for index, row_id in reversed(list(enumerate(list_posted_ids(self._data, prefix)))):
            row_prefix = f"{prefix}-{index}"
            if row_id in stored_rows:
                self._merge_inline_row(form_class(instance=stored_rows[row_id], prefix=row_prefix))
            else:
                self._merge_deleted_row(form_class(prefix=row_prefix), row_id)
                self._remove_posted_row(prefix, index)

    def _merge_inline_row(self, form: Any) -> None:
        shown = self._shown.get(_build_row_key(form, form.instance.pk))
        if shown is None or shown == _digest_stored_values(form):
            return
        is_deleted = self._data.pop(form.add_prefix("DELETE"), None) is not None
        # A row's fields mean something only together: tools typed for an allow are not meant for a deny.
        if is_deleted or self._was_edited(form, shown):
            self.conflicts.append(format_edit_conflict(form.instance))
        for field in self._merge_untouched_fields(form):
            details = {"field": field.label, "value": _format_inputs(field, _get_posted_inputs(field, self._data))}
            self.conflicts.append(_('The field "%(field)s" now has their value. Yours was: %(value)s.') % details)
            self._use_stored_value(field)

    def _merge_deleted_row(self, form: Any, row_id: int) -> None:
        """Report a conflict if the editor changed a row that someone else has deleted."""
        shown = self._shown.pop(_build_row_key(form, row_id), None)
        if shown and self._was_edited(form, shown) and form.add_prefix("DELETE") not in self._data:
            text = _("Someone else removed a row of %(table)s that you changed. Add it again if you still want it.")
            self.conflicts.append(text % {"table": form.instance._meta.verbose_name_plural})

    def _was_edited(self, form: Any, shown: Digests) -> bool:
        """Return whether any posted value of the row differs from what its page showed."""
        return any(self._digest_posted_value(field) != shown.get(field.name) for field in _iter_value_fields(form))

    def _digest_posted_value(self, field: forms.BoundField) -> str:
        return _digest_inputs(_get_posted_inputs(field, self._data))

    def _merge_untouched_fields(self, form: Any) -> list[forms.BoundField]:
        """Give the fields that only the other changed their stored values, and return those that both changed."""
        row_key = _build_row_key(form, form.instance.pk)
        shown = self._shown.get(row_key, {})
        stored = _digest_stored_values(form)
        self._shown[row_key] = stored
        conflicting_fields = []
        for field in _iter_value_fields(form):
            posted = self._digest_posted_value(field)
            if field.name not in shown or stored[field.name] in (shown[field.name], posted):
                continue
            if posted == shown[field.name]:
                self._use_stored_value(field)
            else:
                conflicting_fields.append(field)
        return conflicting_fields

    def _use_stored_value(self, field: forms.BoundField) -> None:
        for suffix, values in _build_stored_inputs(field).items():
            self._data.pop(field.html_name + suffix, None)
            if values:
                self._data.setlist(field.html_name + suffix, [str(value) for value in values])

    def _remove_posted_row(self, prefix: str, removed_index: int) -> None:
        """Take one row out of a formset's data, and move those after it up."""
        moved = {}
        for name in [name for name in self._data if name.startswith(f"{prefix}-")]:
            index_text, _dash, field_name = name.removeprefix(f"{prefix}-").partition("-")
            index = _parse_form_count(index_text)
            if index is None or index < removed_index:
                continue
            values = self._data.pop(name)
            if index > removed_index:
                moved[f"{prefix}-{index - 1}-{field_name}"] = values
        for name, values in moved.items():
            self._data.setlist(name, list(values))
        for name in (f"{prefix}-INITIAL_FORMS", f"{prefix}-TOTAL_FORMS"):
            count = _parse_form_count(self._data.get(name, ""))
            if count is not None:
                self._data[name] = str(count - 1)


def _parse_form_count(text: str) -> int | None:
    return parse_number(text, max_digits=MAX_FORM_COUNT_DIGITS)


def _build_row_key(form: Any, row_id: int) -> str:
    return f"{form.instance._meta.model_name}:{row_id}"


def _iter_value_fields(form: Any) -> Iterator[forms.BoundField]:
    """Yield the fields that hold the row's values, without those that a formset adds."""
    return (form[name] for name in form.fields if name in form.base_fields)


def _build_inputs(widget: Any, value: Any) -> Inputs:
    """Return what a browser posts for a widget that shows this value."""
    if hasattr(widget, "widgets_names"):  # It has several inputs, such as a date with a time.
        part_values = value if isinstance(value, list | tuple) else widget.decompress(value)
        parts = zip(widget.widgets_names, widget.widgets, part_values, strict=True)
        return {suffix: _build_inputs(part, part_value)[""] for suffix, part, part_value in parts}
    if isinstance(widget, forms.CheckboxInput):
        return {"": ["on"] if value else []}
    shown = widget.format_value(value)
    return {"": list(shown) if isinstance(shown, list) else [shown or ""]}


def _build_stored_inputs(field: forms.BoundField) -> Inputs:
    return _build_inputs(field.field.widget, field.value())


def _get_posted_inputs(field: forms.BoundField, data: QueryDict) -> Inputs:
    widget: Any = field.field.widget
    if isinstance(widget, forms.CheckboxInput):
        return _build_inputs(widget, widget.value_from_datadict(data, {}, field.html_name))  # type: ignore[arg-type]
    return {suffix: data.getlist(field.html_name + suffix) for suffix in getattr(widget, "widgets_names", [""])}


def _list_texts(inputs: Inputs) -> list[str]:
    """Return the values that are not blank, without the differences that a browser introduces."""
    texts = (normalize_newlines(str(text)).strip() for values in inputs.values() for text in values)
    return [text for text in texts if text]


def _digest_inputs(inputs: Inputs) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(_list_texts(inputs)))).hexdigest()[:12]


def _digest_stored_values(form: forms.BaseForm) -> Digests:
    return {field.name: _digest_inputs(_build_stored_inputs(field)) for field in _iter_value_fields(form)}


def _format_inputs(field: forms.BoundField, inputs: Inputs) -> str:
    """Return a field's value as a message about a conflict quotes it."""
    if isinstance(field.field.widget, forms.CheckboxInput):
        return _("yes") if _list_texts(inputs) else _("no")
    return " ".join(_list_texts(inputs)).replace("\n", ", ") or "–"
