"""This module defines the criteria of searches in the audit log, for the console and the API."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from mcpcenter.models.base import GRADES
from mcpcenter.queries.audit_log.stored_calls import MAX_POSITION
from mcpcenter.queries.messages.decisions import OUTCOME_LABELS


def _build_text_field(label: Any) -> forms.CharField:
    return forms.CharField(label=label, required=False, max_length=500)


def _build_time_field(label: Any) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class PagingForm(forms.Form):
    """This form takes the number of the event before which a page begins."""

    before = forms.IntegerField(required=False, min_value=1, max_value=MAX_POSITION, widget=forms.HiddenInput)


class EventSearchForm(PagingForm):
    """This form takes the criteria of a search among events of any kind."""

    q = _build_text_field(_("Text in the event"))
    subject = forms.CharField(required=False, widget=forms.HiddenInput)
    ticket = forms.CharField(required=False, widget=forms.HiddenInput)


class CallSearchForm(PagingForm):
    """This form takes the criteria of a search among calls."""

    cursor = forms.IntegerField(required=False, min_value=1, max_value=MAX_POSITION, widget=forms.HiddenInput)
    search = _build_text_field(_("Text in the arguments"))
    member = _build_text_field(_("Member"))
    server = _build_text_field(_("Server"))
    tool = _build_text_field(_("Tool"))
    outcome = forms.ChoiceField(label=_("Outcome"), required=False, choices=[("", "–"), *OUTCOME_LABELS.items()])
    grade = forms.ChoiceField(label=_("Grade"), required=False, choices=[("", "–"), *GRADES])
    approver = _build_text_field(_("Approver"))
    since = _build_time_field(_("Since"))
    until = _build_time_field(_("Until"))
    host = _build_text_field(_("Host"))
    token = forms.IntegerField(label=_("Token id"), required=False, min_value=1, max_value=MAX_POSITION)
    session = _build_text_field(_("Session"))
    trace_id = _build_text_field(_("Trace id"))
    ticket = _build_text_field(_("Ticket"))
