"""This module holds the form fields for lists, pairs and commands, so that nobody types JSON."""

import re
from typing import Any

from django import forms
from django.utils.html import format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from mcpcenter.console.forms import escaping
from mcpcenter.console.forms.posted_values import normalize_newlines

PLAIN_NAME = re.compile(r"[^:=\s]+")
PAIR_LINE = re.compile(rf"({escaping.ESCAPED_TEXT}|{PLAIN_NAME.pattern})\s*[:=]\s*(.*)")


class FastSelect(UnfoldAdminSelectWidget):
    """This select renders its options itself. Django's template for each is too slow for many rows of many servers."""

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> list[Any]:
        return []

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices = ((key, " selected" if str(key) == str(value) else "", label) for key, label in self.choices)
        options = format_html_join("", '<option value="{}"{}>{}</option>', choices)
        empty_select: str = super().render(name, value, attrs, renderer)
        return mark_safe(empty_select.replace("</select>", f"{options}</select>"))


class StructuredTextField(forms.Field):
    """This is the base of the fields that show a list or a mapping as text."""

    def __init__(self, **options: Any) -> None:
        options.setdefault("widget", UnfoldAdminTextareaWidget({"rows": 2}))
        super().__init__(required=False, **options)

    def format_value(self, value: Any) -> str:
        """Return the text that `to_python` turns back into this value."""
        raise NotImplementedError

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else self.format_value(value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (self.prepare_value(initial) or "").strip() != normalize_newlines(data or "").strip()


def _split_lines(text: str | None) -> list[str]:
    """Return the trimmed lines that are not blank."""
    return [line.strip() for line in (text or "").splitlines() if line.strip()]


class LinesField(StructuredTextField):
    """This field holds a list of texts, one on each line."""

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"placeholder": _("One on each line")}

    def format_value(self, value: list[str]) -> str:
        # An empty text is escaped too, because a blank line is dropped.
        return "\n".join(escaping.escape_if_needed(text) or escaping.escape(text) for text in value)

    def to_python(self, value: str | None) -> list[str]:
        return list(map(escaping.unescape, _split_lines(value)))


class PairLinesField(StructuredTextField):
    """This field holds a mapping of texts, with one `NAME: value` on each line."""

    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"placeholder": _("NAME: value, one on each line")}

    def format_value(self, value: dict[str, str]) -> str:
        return "\n".join(
            f"{self._format_name(name)}: {escaping.escape_if_needed(text)}" for name, text in value.items()
        )

    @staticmethod
    def _format_name(name: str) -> str:
        is_plain = PLAIN_NAME.fullmatch(name) and not name.startswith("$'")
        return escaping.escape_if_needed(name) if is_plain else escaping.escape(name)

    def to_python(self, value: str | None) -> dict[str, str]:
        pairs = {}
        for number, line in enumerate(_split_lines(value), 1):
            pair = PAIR_LINE.fullmatch(line)
            if not pair:
                raise forms.ValidationError(_("Line %(line)d is not of the form NAME: value.") % {"line": number})
            pairs[escaping.unescape(pair[1])] = escaping.unescape(pair[2])
        return pairs


class CommandField(StructuredTextField):
    """This field holds a command's words, typed as in a shell."""

    def __init__(self, **options: Any) -> None:
        super().__init__(widget=UnfoldAdminTextInputWidget({"placeholder": "npx -y package@1.2.3 …"}), **options)

    def format_value(self, value: list[str]) -> str:
        return escaping.join_command(value)

    def to_python(self, value: str | None) -> list[str]:
        try:
            return escaping.split_command(value or "")
        except ValueError:
            raise forms.ValidationError(_("A quote is not closed.")) from None
