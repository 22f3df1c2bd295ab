"""This module formats values for the admin's columns, and for templates that `{% load console %}`."""

import json
from typing import Any

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from mcpcenter.models import Approval, Token
from mcpcenter.models.base import GRADES
from mcpcenter.policy.review.cautions import is_invisible
from mcpcenter.queries.messages.decisions import OUTCOME_LABELS, VERDICT_LABELS, format_reason
from mcpcenter.queries.messages.name_lists import format_name_list
from mcpcenter.queries.messages.notifications import format_approval_request
from mcpcenter.queries.messages.tool_review import TOOL_STATE_LABELS

BADGE_LABELS: dict[Any, Any] = {
    **dict(GRADES),
    **OUTCOME_LABELS,
    **VERDICT_LABELS,
    **TOOL_STATE_LABELS,
    **dict(Approval.State.choices + Token.State.choices),
}
STATES_BY_CSS_CLASS = {
    "good": ("allow", "low", "ok", "active", "approved", "live"),
    "info": ("hold", "medium", "held", "pending", "reworded"),
    "warn": ("high", "unreviewed", "error", "timeout", "unknown"),
    "bad": ("deny", "critical", "suspended", "failed", "refused", "rejected"),
}
BADGE_CSS_CLASSES = {state: css_class for css_class, states in STATES_BY_CSS_CLASS.items() for state in states}
INCOMPLETE_ARGUMENTS_KEYS = {"arguments_masked", "arguments_cut", "credentials_masked"}

register = template.Library()
register.filter("name_list", format_name_list)
register.filter("request_title", format_approval_request)


@register.filter("badge")
def format_badge(state: str | None) -> str:
    """Return a state, grade or outcome as a coloured label. Any other text gets a plain one."""
    if not state:
        return "–"
    css_class = BADGE_CSS_CLASSES.get(state, "")
    return format_html('<span class="mc-badge {}">{}</span>', css_class, BADGE_LABELS.get(state, state))


@register.filter("reveal")
def reveal_invisible_characters(value: Any) -> SafeString:
    """Return any value as escaped text, with invisible and direction-changing characters made visible."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    marks = {ord(char): f"<mark>U+{ord(char):04X}</mark>" for char in set(text) if is_invisible(char)}
    return mark_safe(escape(text).translate(marks))


@register.filter("can_run_again")
def can_run_again(record: dict[str, Any]) -> bool:
    """Return whether an event is of a tool call whose arguments were recorded in full."""
    return record.get("type") == "tool" and INCOMPLETE_ARGUMENTS_KEYS.isdisjoint(record)


@register.filter("event_summary")
def summarize_event(record: dict[str, Any]) -> str:
    """Return the start of a call's result, the reason for its decision, or an approver's note."""
    if "summary" in record or "reason" not in record:
        return str(record.get("summary") or record.get("note") or "")
    return format_reason(record["reason"], record.get("details"))


@register.filter("dict_items")
def list_dict_items(mapping: Any) -> Any:
    """Return a dict's items. `mapping.items` in a template would read a key named "items"."""
    return mapping.items() if isinstance(mapping, dict) else ()
