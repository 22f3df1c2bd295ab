"""A form made from a tool's input schema."""

import json
from typing import Any

from django import forms
from django.utils.html import escape
from unfold import widgets

from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json


def _field(schema: Any) -> forms.Field:
    """Nothing is required here, because the gateway's own check is part of what is being tried."""
    schema = schema if isinstance(schema, dict) else {}
    options = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
    if isinstance(options, list):
        choices = [
            ("", "–"),
            *((str(index), json.dumps(option, ensure_ascii=False).strip('"')) for index, option in enumerate(options)),
        ]
        return forms.TypedChoiceField(
            choices=choices,
            coerce=lambda index: options[int(index)],
            required=False,
            widget=widgets.UnfoldAdminSelectWidget,
        )
    match schema.get("type"):
        case "string":
            return forms.CharField(required=False, strip=False, widget=widgets.UnfoldAdminTextareaWidget({"rows": 1}))
        case "integer":
            return forms.IntegerField(required=False, widget=widgets.UnfoldAdminIntegerFieldWidget)
        case "number":
            return forms.FloatField(required=False, widget=widgets.UnfoldAdminDecimalFieldWidget)
    return forms.JSONField(required=False, widget=widgets.UnfoldAdminTextareaWidget({"rows": 2, "placeholder": "JSON"}))


class ArgumentsForm(forms.Form):
    def __init__(self, definition: Definition, data: Any = None) -> None:
        super().__init__(data, prefix="argument")
        self._required = definition.body.get("inputSchema", {}).get("required", ())
        for name, schema in definition.schema.properties.items():
            field = self.fields[name] = _field(schema)
            # Unfold prints labels and help as markup, and these texts are a server's.
            field.label = escape(name + " *" * (name in self._required))
            field.help_text = escape(schema.get("description", "") if isinstance(schema, dict) else "")

    def start_with(self, arguments: Json) -> None:
        for name in self.fields.keys() & arguments.keys():
            field, self.initial[name] = self.fields[name], arguments[name]
            if isinstance(field, forms.TypedChoiceField):
                offered: Any = field.choices
                self.initial[name] = next(
                    (key for key, _ in offered if key and field.coerce(key) == arguments[name]), ""
                )

    def arguments(self) -> Json:
        given = {name: value for name, value in self.cleaned_data.items() if self[name].data not in (None, "", "null")}
        # Browsers send every line break as CRLF.
        return {name: value.replace("\r\n", "\n") if isinstance(value, str) else value for name, value in given.items()}
