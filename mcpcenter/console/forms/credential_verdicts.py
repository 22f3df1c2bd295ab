"""This module shows whether each value of a server is stored as a secret or a setting, and reads the corrections."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.exceptions import BadRequest
from django.template.loader import render_to_string
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _

from mcpcenter.console.forms.fields import CommandField, PairLinesField
from mcpcenter.console.forms.posted_values import normalize_newlines
from mcpcenter.models import Server
from mcpcenter.policy.credentials.connection_settings import (
    CONNECTION_FIELDS,
    SettingValue,
    ValueVerdict,
    filter_valid_choices,
    find_values,
)

CHOICES_FIELD = "treat_as"
TABLE_SHOWN_FIELD = "treat_as_shown"
OPPOSITE_VERDICTS = {ValueVerdict.SECRET: ValueVerdict.SETTING, ValueVerdict.SETTING: ValueVerdict.SECRET}


@dataclass(frozen=True, slots=True)
class VerdictRow:
    """This is one value in the table, with the box that a person ticks if its verdict is wrong."""

    value: SettingValue
    opposite_verdict: ValueVerdict | None  # What ticking the box makes of the value.
    choice: str  # What is posted when the box is ticked.
    is_ticked: bool
    hidden_choice: str  # An earlier choice that changes nothing just now. It is posted again, so that it lasts.

    @property
    def label(self) -> str:
        return _("Treat as a secret") if self.opposite_verdict is ValueVerdict.SECRET else _("Treat as a setting")


def _encode_choice(server_name: str, place: str, verdict: str) -> str:
    return json.dumps([server_name, place, verdict])


def build_verdict_rows(
    values: Iterable[SettingValue], server_name: str = "", choices: Mapping[str, str] | None = None
) -> list[VerdictRow]:
    """Return the table's row for each value, given the verdicts that were chosen so far, by place."""
    rows = []
    for value in values:
        opposite_verdict = OPPOSITE_VERDICTS.get(value.detected)
        choice = _encode_choice(server_name, value.place, opposite_verdict or "")
        is_ticked = value.verdict is not value.detected
        chosen_verdict = (choices or {}).get(value.place)
        hidden_choice = ""
        if chosen_verdict and not is_ticked:
            hidden_choice = _encode_choice(server_name, value.place, chosen_verdict)
        rows.append(VerdictRow(value, opposite_verdict, choice, is_ticked, hidden_choice))
    return rows


def parse_posted_verdicts(posted: Any) -> dict[str, dict[str, str]]:
    """Return the posted verdicts, by the server's name and then by place."""
    choices: dict[str, dict[str, str]] = {}
    for text in posted.getlist(CHOICES_FIELD):
        try:
            server_name, place, verdict = json.loads(text)
            choices.setdefault(server_name, {})[str(place)] = str(verdict)
        except (ValueError, TypeError, RecursionError):
            raise BadRequest from None
    return choices


class VerdictsWidget(forms.Widget):
    """This widget holds the choices so far, and has the browser fetch the table for what is typed."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices = [_encode_choice("", place, verdict) for place, verdict in (value or {}).items()]
        return render_to_string("console/verdicts_field.html", {"choices": choices, "fields": CONNECTION_FIELDS})

    def value_from_datadict(self, data: Any, files: Any, name: str) -> dict[str, str]:
        return parse_posted_verdicts(data).get("", {})

    def id_for_label(self, id_: str) -> str:
        return ""


class VerdictsField(forms.Field):
    """This field holds the verdicts that a person chose for one server's values, by place."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=VerdictsWidget, **options)


class ConnectionForm(forms.Form):
    """This form reads the fields of an unsaved server form that can hold credentials."""

    url = forms.CharField(required=False)
    proxy = forms.CharField(required=False)
    command = CommandField()
    headers = PairLinesField()
    env = PairLinesField()
    treat_as = VerdictsField()

    def build_rows(self) -> list[VerdictRow]:
        """Return the table's rows for what is typed. A field that does not parse yet is left out."""
        self.is_valid()
        choices = self.cleaned_data[CHOICES_FIELD]
        values = find_values(self.cleaned_data, choices)
        return build_verdict_rows(values, choices=filter_valid_choices(choices, values))


class ServerForm(forms.ModelForm[Server]):
    """This form edits a server, and keeps its chosen verdicts in step with its values."""

    def clean_description(self) -> str:
        """Keep the stored description if the posted one differs only by what the browser and the form do to it."""
        typed = normalize_newlines(self.cleaned_data["description"])
        stored = self.instance.description
        return stored if typed == normalize_newlines(stored).strip() else typed

    def clean(self) -> dict[str, Any]:
        """Drop the choices about values that were removed from the form, and change those that were unticked."""
        super().clean()
        if CHOICES_FIELD in self.cleaned_data:
            stored_choices = self.instance.treat_as
            choices = self.cleaned_data[CHOICES_FIELD] if TABLE_SHOWN_FIELD in self.data else stored_choices
            values = find_values(self.cleaned_data)
            unticked = {value.place: value.detected.value for value in values if value.place in stored_choices}
            self.instance.treat_as = filter_valid_choices(unticked | choices, values)
            self.cleaned_data[CHOICES_FIELD] = self.instance.treat_as
        return self.cleaned_data
