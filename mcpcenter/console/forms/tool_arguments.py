"""This module builds a form for a tool's arguments from its input schema."""

import json
from typing import Any

from django import forms
from django.utils.html import escape
from unfold import widgets

from mcpcenter.console.forms.posted_values import normalize_newlines
from mcpcenter.policy.tools.definition import Definition
from mcpcenter.policy.types import Json


def list_required_arguments(definition: Definition) -> Any:
    """Return the names of the arguments that a tool's input schema requires."""
    return definition.body.get("inputSchema", {}).get("required", ())


def _build_choice_field(options: list[Any]) -> forms.Field:
    """Return a select that posts the position of an option, so that the option keeps its JSON type."""
    labels = [json.dumps(option, ensure_ascii=False).strip('"') for option in options]
    return forms.TypedChoiceField(
        choices=[("", "–"), *((str(index), label) for index, label in enumerate(labels))],
        coerce=lambda index: options[int(index)],
        required=False,
        widget=widgets.UnfoldAdminSelectWidget,
    )


def _build_field(schema: Json) -> forms.Field:
    """Return the field for one argument. None is required, since the gateway's own check is part of what is tried."""
    options = [True, False] if schema.get("type") == "boolean" else schema.get("enum")
    if isinstance(options, list):
        return _build_choice_field(options)
    match schema.get("type"):
        case "string":
            return forms.CharField(required=False, strip=False, widget=widgets.UnfoldAdminTextareaWidget({"rows": 1}))
        case "integer":
            return forms.IntegerField(required=False, widget=widgets.UnfoldAdminIntegerFieldWidget)
        case "number":
            return forms.FloatField(required=False, widget=widgets.UnfoldAdminDecimalFieldWidget)
    return forms.JSONField(required=False, widget=widgets.UnfoldAdminTextareaWidget({"rows": 2, "placeholder": "JSON"}))


class ArgumentsForm(forms.Form):
    """This form has one field for each argument of a tool."""

    def __init__(self, definition: Definition, data: Any = None) -> None:
        super().__init__(data, prefix="argument")
        required = list_required_arguments(definition)
        for name, declared_schema in definition.schema.properties.items():
            schema = declared_schema if isinstance(declared_schema, dict) else {}
            field = _build_field(schema)
            # Unfold prints labels and help as markup, and these texts are a server's.
            field.label = escape(f"{name} *" if name in required else name)
            field.help_text = escape(schema.get("description", ""))
            self.fields[name] = field

    def prefill(self, arguments: Json) -> None:
        """Show these arguments as the form's initial values."""
        for name in self.fields.keys() & arguments.keys():
            field = self.fields[name]
            if isinstance(field, forms.TypedChoiceField):
                choices: Any = field.choices
                matching_keys = (key for key, _label in choices if key and field.coerce(key) == arguments[name])
                self.initial[name] = next(matching_keys, "")
            else:
                self.initial[name] = arguments[name]

    def get_arguments(self) -> Json:
        """Return the arguments of a valid form, without those that were left empty."""
        arguments = {}
        for name, value in self.cleaned_data.items():
            if self[name].data not in (None, "", "null"):
                arguments[name] = normalize_newlines(value) if isinstance(value, str) else value
        return arguments
