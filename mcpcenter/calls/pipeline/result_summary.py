"""Makes the short summary of a result that the audit log keeps."""

from mcpcenter.policy.masks import secret_arguments
from mcpcenter.policy.masks.masker import MASK
from mcpcenter.policy.snapshot import Tool
from mcpcenter.policy.types import Json
from mcpcenter.queries.policy_snapshot.snapshot import CenterSnapshot

MAX_SUMMARY_LENGTH = 200
MARGIN = 20  # So that a word at which the summary is cut can still be recognised.
MASKED_LENGTH = MAX_SUMMARY_LENGTH * 20  # So that a long secret which begins within the summary is still masked.
MAX_LISTED_PARTS = 9


def summarize(
    snapshot: CenterSnapshot, answer: Json, tool: Tool, arguments: Json, *, has_masked_arguments: bool
) -> str:
    """Return the beginning of an answer, or only a mask if that repeats an argument which was not recorded."""
    text = _extract_beginning(snapshot, answer)
    if "textbox" in text:
        text = secret_arguments.mask_password_fields(text)
    if has_masked_arguments:
        _shown, hidden = secret_arguments.mask_secret_arguments(arguments, tool)
        if secret_arguments.reveals_hidden_value(text, hidden):
            return MASK
    return text[:MAX_SUMMARY_LENGTH]


def _extract_beginning(snapshot: CenterSnapshot, answer: Json) -> str:
    """Return the start of an answer's first text, or else the types of its parts."""
    match answer:
        case (
            {"error": {"message": str(text)}}
            | {"result": {"content": [{"text": str(text)}, *_]}}
            | {"result": {"contents": [{"text": str(text)}, *_]}}
        ):
            return str(snapshot.masker.mask_value(text[:MASKED_LENGTH]))[: MAX_SUMMARY_LENGTH + MARGIN]
        case {"result": {"content": list(parts)}}:
            types = [f"[{part.get('type')}]" for part in parts[:MAX_LISTED_PARTS] if isinstance(part, dict)]
            return " ".join(types)[:MAX_SUMMARY_LENGTH]
    return ""
