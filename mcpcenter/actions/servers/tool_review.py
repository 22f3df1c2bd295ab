"""This module applies a reviewer's decisions: it grades tools, accepts or refuses changes, and turns tools down."""

from collections.abc import Iterable
from typing import NamedTuple

from django.utils.translation import gettext as _

from audit.log import log_transaction
from mcpcenter.actions.row_writes import Conflict
from mcpcenter.actions.servers.tool_drafts import ToolsDraft, set_grade, turn_down
from mcpcenter.models import Server, Tool
from mcpcenter.models.base import format_edit_conflict
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission


class ToolReview(NamedTuple):
    """This is a reviewer's decision about one tool."""

    tool_id: int
    grade: str
    # The definition that the reviewer read. Without one, a changed definition stays as it was.
    fingerprint: str | None = None
    accepts: bool = True  # False refuses the change of a graded tool, and turns any other tool down.
    revision: int | None = None  # The revision of the tool that the reviewer saw.


def review_tools(server: Server, reviews: Iterable[ToolReview], *, by: Actor) -> None:
    """Apply all the reviews, or raise Conflict if a tool is no longer as the reviewer saw it."""
    with log_transaction():
        server.refresh_from_db()
        require_permission(by, Verb.REVIEW, server)
        draft = ToolsDraft(server)
        tools_by_id = {tool.pk: tool for tool in draft.tools.values()}
        for review in reviews:
            tool = tools_by_id.get(review.tool_id)
            if tool is None or (review.fingerprint and review.fingerprint != tool.seen_id):
                raise Conflict(_("The server's tools changed while you were reading. Look at them again."))
            if review.revision not in (None, tool.revision):
                raise Conflict(format_edit_conflict(tool))
            _apply_review(tool, review)
        draft.find_changes().write("reviewed", by=by)


def _apply_review(tool: Tool, review: ToolReview) -> None:
    if review.accepts:
        set_grade(tool, review.grade)
        if review.fingerprint and review.grade:
            tool.reviewed = tool.seen
            tool.refused = ""
            tool.expected = ""
    elif tool.grade and tool.has_changed:
        if tool.expected == tool.seen_id:  # Otherwise setting the grade would accept the refused definition.
            tool.expected = ""
        set_grade(tool, review.grade)
        tool.refused = str(tool.seen_id)
    else:
        turn_down(tool)
