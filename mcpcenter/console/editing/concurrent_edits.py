"""Saving a form whose rows someone else changed while it was open.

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

from mcpcenter.models.base import format_edit_conflict

SHOWN = "_shown"
Inputs = dict[str, list[str]]  # By what follows the field's name in an input's name.
Digests = dict[str, str]  # By field.


def _key_of(row: Any) -> str:
    return f"{row._meta.model_name}:{row.pk}"


def _fields(form: Any) -> Iterator[forms.BoundField]:
    """Yield the fields that hold the row's values, without those that a formset adds."""
    return (form[name] for name in form.fields if name in form.base_fields)


def _as_inputs(widget: Any, value: Any) -> Inputs:
    """Return what a browser posts for a widget that shows this value."""
    if hasattr(widget, "widgets_names"):  # Such as a date with a time.
        parts = value if isinstance(value, list | tuple) else widget.decompress(value)
        named = zip(widget.widgets_names, widget.widgets, parts, strict=True)
        return {suffix: _as_inputs(part, value)[""] for suffix, part, value in named}
    if isinstance(widget, forms.CheckboxInput):
        return {"": ["on"] if value else []}
    shown = widget.format_value(value)
    return {"": list(shown) if isinstance(shown, list) else [shown or ""]}


def _stored(field: forms.BoundField) -> Inputs:
    return _as_inputs(field.field.widget, field.value())


def _posted(field: forms.BoundField, data: QueryDict) -> Inputs:
    widget: Any = field.field.widget
    if isinstance(widget, forms.CheckboxInput):
        return _as_inputs(widget, widget.value_from_datadict(data, {}, field.html_name))  # type: ignore[arg-type]
    return {suffix: data.getlist(field.html_name + suffix) for suffix in getattr(widget, "widgets_names", [""])}


def _texts(inputs: Inputs) -> list[str]:
    texts = (str(text).replace("\r\n", "\n").strip() for values in inputs.values() for text in values)
    return [text for text in texts if text]


def _digest(inputs: Inputs) -> str:
    return hashlib.sha256(msgspec.json.encode(sorted(_texts(inputs)))).hexdigest()[:12]


def _digests(form: forms.BaseForm) -> Digests:
    return {field.name: _digest(_stored(field)) for field in _fields(form)}


def _quoted(field: forms.BoundField, inputs: Inputs) -> str:
    if isinstance(field.field.widget, forms.CheckboxInput):
        return _("yes") if _texts(inputs) else _("no")
    return " ".join(_texts(inputs)).replace("\n", ", ") or "–"


def shown_values(page_forms: Iterable[Any]) -> str:
    """Return the hidden value that says what these unbound forms show of their stored rows."""
    shown = {_key_of(form.instance): _digests(form) for form in page_forms if not form.instance._state.adding}
    return msgspec.json.encode(shown).decode()


class Merge:
    """A posted form, brought up to date with what is stored. `conflicts` says what its editor must look at first."""

    def __init__(self, posted: QueryDict) -> None:
        self.data = posted.copy()
        self.conflicts: list[str] = []
        try:
            self._shown = msgspec.json.decode(posted.get(SHOWN, "{}"), type=dict[str, Digests])
        except ValueError:
            self._shown = {}

    def result(self) -> QueryDict:
        self.data[SHOWN] = msgspec.json.encode(self._shown).decode()
        return self.data

    def take_main(self, form: Any) -> None:
        """Merge the page's own row, given its unbound form. Where both changed a field, what was typed stays."""
        self.conflicts.append(format_edit_conflict(form.instance))
        self.data["revision"] = str(form.instance.revision)
        for field in self._merge_untouched(form):
            told = {"field": field.label, "value": _quoted(field, _stored(field))}
            self.conflicts.append(_('They set "%(field)s" to: %(value)s. Saving again replaces that.') % told)

    def take_inline(self, prefix: str, form_class: Any, rows: dict[str, Any]) -> None:
        """Merge an inline's rows, given those that are stored, by id. Where both changed a field, the stored stays."""
        for number, pk in reversed(list(enumerate(posted_ids(self.data, prefix)))):
            row_prefix = f"{prefix}-{number}"
            if pk in rows:
                self._take_row(form_class(instance=rows[pk], prefix=row_prefix))
            else:
                self._take_removed(form_class(prefix=row_prefix), pk)
                self._drop(prefix, number)

    def _take_row(self, form: Any) -> None:
        shown = self._shown.get(_key_of(form.instance))
        if shown is None or shown == _digests(form):
            return
        is_deleted = self.data.pop(form.add_prefix("DELETE"), None) is not None
        # A row's fields mean something only together: tools typed for an allow are not meant for a deny.
        if is_deleted or self._is_touched(form, shown):
            self.conflicts.append(format_edit_conflict(form.instance))
        for field in self._merge_untouched(form):
            told = {"field": field.label, "value": _quoted(field, _posted(field, self.data))}
            self.conflicts.append(_('The field "%(field)s" now has their value. Yours was: %(value)s.') % told)
            self._restore(field)

    def _take_removed(self, form: Any, pk: str) -> None:
        shown = self._shown.pop(f"{form.instance._meta.model_name}:{pk}", None)
        if shown and self._is_touched(form, shown) and form.add_prefix("DELETE") not in self.data:
            text = _("Someone else removed a row of %(table)s that you changed. Add it again if you still want it.")
            self.conflicts.append(text % {"table": form.instance._meta.verbose_name_plural})

    def _is_touched(self, form: Any, shown: Digests) -> bool:
        return any(_digest(_posted(field, self.data)) != shown.get(field.name) for field in _fields(form))

    def _merge_untouched(self, form: Any) -> list[forms.BoundField]:
        """Give the fields that only the other changed their stored values, and return those that both changed."""
        shown = self._shown.get(_key_of(form.instance), {})
        stored = self._shown[_key_of(form.instance)] = _digests(form)
        disputed = []
        for field in _fields(form):
            posted = _digest(_posted(field, self.data))
            if field.name not in shown or stored[field.name] in (shown[field.name], posted):
                continue
            if posted == shown[field.name]:
                self._restore(field)
            else:
                disputed.append(field)
        return disputed

    def _restore(self, field: forms.BoundField) -> None:
        for suffix, values in _stored(field).items():
            self.data.pop(field.html_name + suffix, None)
            if values:
                self.data.setlist(field.html_name + suffix, [str(value) for value in values])

    def _drop(self, prefix: str, dropped: int) -> None:
        """Take one row out of a formset's data, and move those after it up."""
        moved = {}
        for name in [name for name in self.data if name.startswith(f"{prefix}-")]:
            number, _dash, rest = name.removeprefix(f"{prefix}-").partition("-")
            if _is_count(number) and int(number) >= dropped:
                values = self.data.pop(name)
                if int(number) > dropped:
                    moved[f"{prefix}-{int(number) - 1}-{rest}"] = values
        for name, values in moved.items():
            self.data.setlist(name, list(values))
        for name in (f"{prefix}-INITIAL_FORMS", f"{prefix}-TOTAL_FORMS"):
            if _is_count(count := self.data.get(name, "")):
                self.data[name] = str(int(count) - 1)


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) <= 4


def posted_ids(data: QueryDict, prefix: str) -> list[str]:
    """Return the id of each stored row in a formset's data, in order. One that is no id is given as 0."""
    count = data.get(f"{prefix}-INITIAL_FORMS", "")
    ids = [data.get(f"{prefix}-{number}-id", "") for number in range(int(count) if _is_count(count) else 0)]
    return [pk if pk.isdecimal() and len(pk) <= 18 else "0" for pk in ids]
