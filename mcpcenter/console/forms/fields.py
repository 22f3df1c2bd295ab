"""Form fields for lists, pairs and commands, so that nobody types JSON."""

import re
from typing import Any

from django import forms
from django.utils.html import format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext_lazy as _
from unfold.widgets import UnfoldAdminSelectWidget, UnfoldAdminTextareaWidget, UnfoldAdminTextInputWidget

from mcpcenter.console.forms import escaping

PLAIN_NAME = re.compile(r"[^:=\s]+")
PAIR = re.compile(rf"({escaping.ESCAPED}|{PLAIN_NAME.pattern})\s*[:=]\s*(.*)")


class LongSelect(UnfoldAdminSelectWidget):
    """Django renders a template for each option, which takes too long for many rows of many servers."""

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> list[Any]:
        return []

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        listed = ((key, " selected" * (str(key) == str(value)), label) for key, label in self.choices)
        options = format_html_join("", '<option value="{}"{}>{}</option>', listed)
        empty: str = super().render(name, value, attrs, renderer)
        return mark_safe(empty.replace("</select>", f"{options}</select>"))


class TypedText(forms.Field):
    def __init__(self, **options: Any) -> None:
        options.setdefault("widget", UnfoldAdminTextareaWidget({"rows": 2}))
        super().__init__(required=False, **options)

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else self.write(value)

    def has_changed(self, initial: Any, data: Any) -> bool:
        return (self.prepare_value(initial) or "").strip() != (data or "").replace("\r\n", "\n").strip()

    def write(self, value: Any) -> str:
        return "\n".join(escaping.write(text) or escaping.escaped(text) for text in value)

    @staticmethod
    def lines(text: str | None) -> list[str]:
        return [line.strip() for line in (text or "").splitlines() if line.strip()]


class LinesField(TypedText):
    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"placeholder": _("One on each line")}

    def to_python(self, value: str | None) -> list[str]:
        return list(map(escaping.read, self.lines(value)))


class PairLinesField(TypedText):
    def widget_attrs(self, widget: forms.Widget) -> dict[str, Any]:
        return {"placeholder": _("NAME: value, one on each line")}

    def write(self, value: dict[str, str]) -> str:
        return "\n".join(f"{self._written_name(name)}: {escaping.write(text)}" for name, text in value.items())

    @staticmethod
    def _written_name(name: str) -> str:
        is_plain = PLAIN_NAME.fullmatch(name) and not name.startswith("$'")
        return escaping.write(name) if is_plain else escaping.escaped(name)

    def to_python(self, value: str | None) -> dict[str, str]:
        pairs = {}
        for number, line in enumerate(self.lines(value), 1):
            if not (pair := PAIR.fullmatch(line)):
                raise forms.ValidationError(_("Line %(line)d is not of the form NAME: value.") % {"line": number})
            pairs[escaping.read(pair[1])] = escaping.read(pair[2])
        return pairs


class CommandField(TypedText):
    def __init__(self, **options: Any) -> None:
        super().__init__(widget=UnfoldAdminTextInputWidget({"placeholder": "npx -y package@1.2.3 …"}), **options)

    def write(self, value: list[str]) -> str:
        return escaping.write_command(value)

    def to_python(self, value: str | None) -> list[str]:
        try:
            return escaping.read_command(value or "")
        except ValueError:
            raise forms.ValidationError(_("A quote is not closed.")) from None
