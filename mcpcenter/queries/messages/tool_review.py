"""This module words what a reviewer is told about a tool: its state, cautions, and why a grade is suggested."""

from collections.abc import Iterable

from django.utils.translation import gettext_lazy as _

from mcpcenter.policy.review.cautions import Caution
from mcpcenter.policy.review.suggested_grades import GradeSuggestion, SuggestionReason
from mcpcenter.policy.types import ToolState

CAUTION_MESSAGES = {
    Caution.HIDDEN_CHARACTERS: _("It holds characters that people cannot see and a model reads: %(detail)s."),
    Caution.INSTRUCTIONS: _('It seems to give the model orders of its own: "%(detail)s".'),
    Caution.VAGUE: _("Its description is too short to choose it by. You can write a better one."),
    Caution.UNPINNED: _("The package %(detail)s has no fixed version, so its code can change without review."),
}
SUGGESTION_MESSAGES = {
    SuggestionReason.RUNS_CODE: _('It can run arbitrary commands or code ("%(word)s").'),
    SuggestionReason.NAME: _('Its name says "%(word)s".'),
    SuggestionReason.DESCRIPTION: _('Its description says "%(word)s".'),
    SuggestionReason.TAKES_SQL: _("It takes SQL, which may write."),
    SuggestionReason.HINT_DESTRUCTIVE: _("The server marks it as destructive."),
    SuggestionReason.HINT_WRITES: _("The server says that it writes."),
    SuggestionReason.HINT_READS: _("The server says that it only reads, and nothing says otherwise."),
    SuggestionReason.ONLY_READ: _("It can only be read."),
    SuggestionReason.UNCLEAR: _("Nothing says clearly what it does: read its description."),
}
TOOL_STATE_LABELS = {
    ToolState.EXPECTED: _("expected"),
    ToolState.UNREVIEWED: _("unreviewed"),
    ToolState.ACTIVE: _("active"),
    ToolState.REWORDED: _("reworded"),
    ToolState.SUSPENDED: _("suspended"),
    ToolState.GONE: _("gone"),
}


def format_cautions(cautions: Iterable[tuple[Caution, str]]) -> list[str]:
    return [str(CAUTION_MESSAGES[caution]) % {"detail": detail} for caution, detail in cautions]


def format_suggestion(suggestion: GradeSuggestion) -> str:
    return str(SUGGESTION_MESSAGES[suggestion.reason]) % {"word": suggestion.word}
