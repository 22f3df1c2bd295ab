"""This module grades all of a server's tools on one page, and accepts or refuses the changes to their definitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.console.display.errors import show_error
from mcpcenter.console.editing.effect_preview import build_preview_page
from mcpcenter.console.forms.posted_values import parse_number
from mcpcenter.console.links import get_page_url
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Server, Tool
from mcpcenter.models.base import GRADES
from mcpcenter.policy.review.cautions import Caution, find_command_cautions, find_definition_cautions
from mcpcenter.policy.review.definition_changes import DefinitionChange, list_definition_changes
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages.tool_review import format_cautions, format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down

DECIDE_LATER = "later"  # It is chosen in place of a grade.


def _is_new(tool: Tool) -> bool:
    """Return whether no definition of the tool was ever accepted. Leaving such a tool no grade turns it down."""
    return tool.seen_id is not None and tool.reviewed_id is None


@dataclass(frozen=True, slots=True)
class ReviewRow:
    """This is one tool as the review page shows it."""

    tool: Tool
    selected_grade: str
    suggestion_reason: str
    cautions: list[str]
    changes: list[DefinitionChange]
    is_turned_down: bool

    @property
    def is_new(self) -> bool:
        return _is_new(self.tool)

    @property
    def stored_grade(self) -> str:
        """Return the choice of grade that leaves the tool as it is."""
        is_undecided = self.is_new and not self.is_turned_down and not self.tool.grade
        return DECIDE_LATER if is_undecided else self.tool.grade

    @property
    def stored_verdict(self) -> str:
        """Return the choice about a changed definition that leaves the tool as it is."""
        return "refuse" if self.tool.has_changed and self.tool.refused == self.tool.seen_id else ""


class ToolReviewPage(ConsolePage):
    """This page lists a server's tools, changed and new ones first, each with its suggested grade and its cautions."""

    template = "console/review.html"

    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        server = self._get_server(slug)
        tools = server.tools.select_related("reviewed", "seen").order_by("-kind", "name")
        rows = [self._build_row(tool) for tool in tools]
        rows.sort(key=lambda row: (not row.changes, row.tool.reviewed_id is not None))
        warnings = format_cautions(find_command_cautions(server.command))
        return self.render(
            _("Review %(server)s") % {"server": server}, server=server, rows=rows, grades=GRADES, warnings=warnings
        )

    def post(self, request: HttpRequest, slug: str) -> HttpResponse:
        assert self.site
        server = self._get_server(slug)
        save_reviews = partial(review_tools, server, list(self._iter_posted_reviews(server)), by=self.actor)
        try:
            if page := build_preview_page(self.site, request, save_reviews, self.actor):
                return page
            save_reviews()
        except ValidationError as error:
            show_error(request, error)
            return self.get(request, slug)
        messages.success(request, _("The grades are saved. A role's grants decide who may use the tools."))
        return redirect(get_page_url(server))

    def _get_server(self, slug: str) -> Server:
        server = get_object_or_404(select_visible(self.actor, Server), slug=slug)
        require_permission(self.actor, Verb.REVIEW, server)
        return server

    def _build_row(self, tool: Tool) -> ReviewRow:
        cautions = list(find_definition_cautions(ToolKind(tool.kind), tool.seen.parsed)) if tool.seen else []
        if tool.description:  # Hosts see this description in place of the server's vague one.
            cautions = [(caution, detail) for caution, detail in cautions if caution is not Caution.VAGUE]
        is_suspect = any(caution is not Caution.VAGUE for caution, _detail in cautions)
        changes = list_definition_changes(tool.reviewed.parsed, tool.seen.parsed) if tool.reviewed and tool.seen else []
        return ReviewRow(
            tool=tool,
            selected_grade=self._select_grade(tool, is_suspect),
            suggestion_reason=format_suggestion(tool.suggestion),
            cautions=format_cautions(cautions),
            changes=changes,
            is_turned_down=is_turned_down(tool),
        )

    def _select_grade(self, tool: Tool, is_suspect: bool) -> str:
        """Return the grade that the page has selected for a tool: the posted, the stored or the suggested one."""
        posted_grade = self.request.POST.get(f"grade-{tool.pk}")
        shown_revision, _shown_choices = self._parse_shown_state(tool)
        # What was chosen on a page that showed another state of the tool must not come back with this one.
        if posted_grade is not None and shown_revision in (None, tool.revision):
            return posted_grade
        # Neither a tool whose grade was taken away nor a suspect one gets a grade by a hasty click.
        if tool.grade or not _is_new(tool) or is_turned_down(tool):
            return tool.grade
        return DECIDE_LATER if is_suspect else tool.suggestion.grade

    def _parse_shown_state(self, tool: Tool) -> tuple[int | None, list[str]]:
        """Return the revision of the tool that the posted page showed, and the grade and verdict that it had."""
        revision, *choices = self.request.POST.get(f"shown-{tool.pk}", "").split(":")
        return parse_number(revision), choices

    def _iter_posted_reviews(self, server: Server) -> Iterator[ToolReview]:
        """Yield what was chosen for each tool, but not for one that was left alone and that someone else changed."""
        posted = self.request.POST
        for tool in server.tools.all():
            grade = posted.get(f"grade-{tool.pk}")
            verdict = posted.get(f"change-{tool.pk}")
            revision, shown_choices = self._parse_shown_state(tool)
            is_untouched = [grade, verdict or ""] == shown_choices
            if grade is None or (is_untouched and revision != tool.revision):
                continue
            if grade == DECIDE_LATER:
                yield ToolReview(tool.pk, "", revision=revision)
            else:
                fingerprint = None if verdict == "" else posted.get(f"read-{tool.pk}")
                is_refused = verdict == "refuse" or (_is_new(tool) and not grade)
                yield ToolReview(tool.pk, grade, fingerprint, not is_refused, revision)
