"""The table of a server's values with their verdicts, in which a person ticks those that are wrong."""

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
from mcpcenter.models import Server
from mcpcenter.policy.credentials.connection_settings import (
    CONNECTION_FIELDS,
    SettingValue,
    ValueVerdict,
    filter_valid_choices,
    find_values,
)

INPUT = "treat_as"
SHOWN = "treat_as_shown"


@dataclass(frozen=True, slots=True)
class Row:
    value: SettingValue
    other: ValueVerdict | None  # What ticking it makes of the value.
    choice: str  # What is posted when it is ticked.
    is_ticked: bool
    kept: str  # An earlier choice that changes nothing just now. It is posted again unseen, so that it lasts.

    @property
    def action(self) -> str:
        return _("Treat as a secret") if self.other is ValueVerdict.SECRET else _("Treat as a setting")


def _choice(server_name: str, place: str, verdict: str) -> str:
    return json.dumps([server_name, place, verdict])


def rows_of(
    values: Iterable[SettingValue], server_name: str = "", chosen: Mapping[str, str] | None = None
) -> list[Row]:
    rows = []
    for value in values:
        other = {ValueVerdict.SECRET: ValueVerdict.SETTING, ValueVerdict.SETTING: ValueVerdict.SECRET}.get(
            value.detected
        )
        verdict = (chosen or {}).get(value.place)
        is_ticked = value.verdict is not value.detected
        kept = "" if is_ticked or not verdict else _choice(server_name, value.place, verdict)
        rows.append(Row(value, other, _choice(server_name, value.place, other or ""), is_ticked, kept))
    return rows


def ticked(posted: Any) -> dict[str, dict[str, str]]:
    """Return the posted verdicts, by the server's name and then by place."""
    choices: dict[str, dict[str, str]] = {}
    for text in posted.getlist(INPUT):
        try:
            server_name, place, verdict = json.loads(text)
            choices.setdefault(server_name, {})[str(place)] = str(verdict)
        except (ValueError, TypeError, RecursionError):
            raise BadRequest from None
    return choices


class VerdictsWidget(forms.Widget):
    """Holds the choices so far, and has the browser fetch the table for what is typed."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices = [_choice("", place, verdict) for place, verdict in (value or {}).items()]
        return render_to_string("console/verdicts_field.html", {"choices": choices, "fields": CONNECTION_FIELDS})

    def value_from_datadict(self, data: Any, files: Any, name: str) -> dict[str, str]:
        return ticked(data).get("", {})

    def id_for_label(self, id_: str) -> str:
        return ""


class VerdictsField(forms.Field):
    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, widget=VerdictsWidget, **options)


class ConnectionForm(forms.Form):
    """The fields of the server form that can hold credentials. One that does not parse yet is left out."""

    url = forms.CharField(required=False)
    proxy = forms.CharField(required=False)
    command = CommandField()
    headers = PairLinesField()
    env = PairLinesField()
    treat_as = VerdictsField()

    def rows(self) -> list[Row]:
        self.is_valid()
        chosen = self.cleaned_data[INPUT]
        values = find_values(self.cleaned_data, chosen)
        return rows_of(values, chosen=filter_valid_choices(chosen, values))


class ServerForm(forms.ModelForm[Server]):
    def clean_description(self) -> str:
        """Undo the browser's change of each line break to CR LF."""
        typed: str = self.cleaned_data["description"].replace("\r\n", "\n")
        stored = self.instance.description
        return stored if typed == stored.replace("\r\n", "\n").strip() else typed

    def clean(self) -> dict[str, Any]:
        """Drop the choices about values that were removed from the form, and change those that were unticked."""
        super().clean()
        if INPUT in self.cleaned_data:
            chosen = self.cleaned_data[INPUT] if SHOWN in self.data else self.instance.treat_as
            values = find_values(self.cleaned_data)
            unticked = {each.place: each.detected.value for each in values if each.place in self.instance.treat_as}
            self.instance.treat_as = filter_valid_choices(unticked | chosen, values)
            self.cleaned_data[INPUT] = self.instance.treat_as
        return self.cleaned_data
