"""Presenting values, in templates and in the admin's columns."""

import json
from typing import Any

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from mcpcenter.models import Approval, Token
from mcpcenter.models.base import GRADES
from mcpcenter.policy.review.cautions import is_invisible
from mcpcenter.queries.messages import (
    OUTCOME_LABELS,
    TOOL_STATE_LABELS,
    VERDICT_LABELS,
    format_approval_request,
    format_name_list,
    format_reason,
)

register = template.Library()
LABELS: dict[Any, Any] = {
    **dict(GRADES),
    **OUTCOME_LABELS,
    **VERDICT_LABELS,
    **TOOL_STATE_LABELS,
    **dict(Approval.State.choices + Token.State.choices),
}
TONES = {
    "good": ("allow", "low", "ok", "active", "approved", "live"),
    "info": ("hold", "medium", "held", "pending", "reworded"),
    "warn": ("high", "unreviewed", "error", "timeout", "unknown"),
    "bad": ("deny", "critical", "suspended", "failed", "refused", "rejected"),
}
TONE_OF = {word: tone for tone, words in TONES.items() for word in words}


@register.filter
def badge(word: str | None) -> str:
    return (
        format_html('<span class="mc-badge {}">{}</span>', TONE_OF.get(word, ""), LABELS.get(word, word))
        if word
        else "–"
    )


@register.filter
def revealed(value: Any) -> SafeString:
    """Any value as text, with invisible and direction-changing characters made visible."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    marks = {ord(char): f"<mark>U+{ord(char):04X}</mark>" for char in set(text) if is_invisible(char)}
    return mark_safe(escape(text).translate(marks))


@register.filter
def can_run_again(record: dict[str, Any]) -> bool:
    return record.get("type") == "tool" and not record.keys() & {
        "arguments_masked",
        "arguments_cut",
        "credentials_masked",
    }


@register.filter
def gist(record: dict[str, Any]) -> str:
    if "summary" in record or "reason" not in record:
        return str(record.get("summary") or record.get("note") or "")
    return format_reason(record["reason"], record.get("details"))


register.filter("some", format_name_list)
register.filter("request_text", format_approval_request)


@register.filter
def pairs(mapping: Any) -> Any:
    """`mapping.items` in a template would read a key named "items"."""
    return mapping.items() if isinstance(mapping, dict) else ()
