"""Todo."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES
from mcpcenter.queries.messages import OUTCOME_LABELS


def _text(label: Any) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=500)


def _moment(label: Any) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class PagingForm(forms.Form):
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)


class EventSearchForm(PagingForm):
    q = _text(_("Text in the event"))
    subject = forms.CharField(required=False, widget=forms.HiddenInput)
    ticket = forms.CharField(required=False, widget=forms.HiddenInput)


class CallSearchForm(PagingForm):
    """The console and the API take the same."""

    cursor = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)
    search = _text(_("Text in the arguments"))
    member = _text(_("Member"))
    server = _text(_("Server"))
    tool = _text(_("Tool"))
    outcome = forms.ChoiceField(label=_("Outcome"), required=False, choices=[("", "–"), *OUTCOME_LABELS.items()])
    grade = forms.ChoiceField(label=_("Grade"), required=False, choices=[("", "–"), *GRADES])
    approver = _text(_("Approver"))
    since = _moment(_("Since"))
    until = _moment(_("Until"))
    host = _text(_("Host"))
    token = forms.IntegerField(label=_("Token id"), required=False, min_value=1, max_value=2**62)
    session = _text(_("Session"))
    trace_id = _text(_("Trace id"))
    ticket = _text(_("Ticket"))
