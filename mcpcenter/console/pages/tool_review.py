"""Grading all of a server's tools on one page, and settling what has changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.servers.tool_review import ToolReview, review_tools
from mcpcenter.console.admin_base.model_admin import get_page_url
from mcpcenter.console.editing.effect_preview import ask_first
from mcpcenter.console.pages.base import ConsolePage
from mcpcenter.models import Server, Tool
from mcpcenter.models.base import GRADES
from mcpcenter.policy.review import cautions
from mcpcenter.policy.review.definition_changes import DefinitionChange, list_definition_changes
from mcpcenter.policy.types import ToolKind
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.auth.visibility import select_visible
from mcpcenter.queries.messages import format_cautions, format_suggestion
from mcpcenter.queries.servers.tool_review import is_turned_down

LATER = "later"


@dataclass(frozen=True, slots=True)
class Row:
    tool: Tool
    chosen: str
    why: str
    cautions: list[str]
    changes: list[DefinitionChange]
    is_turned_down: bool

    @property
    def is_new(self) -> bool:
        return is_new(self.tool)

    @property
    def stored(self) -> str:
        """The choice that leaves the tool as it is."""
        return LATER if self.is_new and not self.is_turned_down and not self.tool.grade else self.tool.grade

    @property
    def stored_verdict(self) -> str:
        return "refuse" if self.tool.has_changed and self.tool.refused == self.tool.seen_id else ""


def is_new(tool: Tool) -> bool:
    """Return whether no definition of the tool was ever accepted. Leaving such a tool no grade turns it down."""
    return tool.seen_id is not None and tool.reviewed_id is None


class Review(ConsolePage):
    template = "console/review.html"

    def _server(self, slug: str) -> Server:
        server = get_object_or_404(select_visible(self.actor, Server), slug=slug)
        require_permission(self.actor, Verb.REVIEW, server)
        return server

    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        server = self._server(slug)
        rows = [self._row(tool) for tool in server.tools.select_related("reviewed", "seen").order_by("-kind", "name")]
        rows.sort(key=lambda row: (not row.changes, row.tool.reviewed_id is not None))
        warnings = format_cautions(cautions.find_command_cautions(server.command))
        return self.render(
            _("Review %(server)s") % {"server": server}, server=server, rows=rows, grades=GRADES, warnings=warnings
        )

    def _row(self, tool: Tool) -> Row:
        found = list(cautions.find_definition_cautions(ToolKind(tool.kind), tool.seen.parsed)) if tool.seen else []
        found = [each for each in found if not (tool.description and each[0] is cautions.Caution.VAGUE)]
        # Neither a suspect tool nor one whose grade was taken away gets a grade by a hasty click.
        is_suspect = any(caution is not cautions.Caution.VAGUE for caution, _detail in found)
        is_undecided = is_new(tool) and not is_turned_down(tool)
        suggested = (LATER if is_suspect else tool.suggestion.grade) if is_undecided else ""
        chosen = tool.grade or suggested
        # What was chosen on a page that showed another state of the tool must not come back with this one.
        if self._shown(tool)[0] in (None, tool.revision):
            chosen = self.request.POST.get(f"grade-{tool.pk}", chosen)
        differences = (
            list_definition_changes(tool.reviewed.parsed, tool.seen.parsed) if tool.reviewed and tool.seen else []
        )
        why = format_suggestion(tool.suggestion)
        return Row(tool, chosen, why, format_cautions(found), differences, is_turned_down(tool))

    def _shown(self, tool: Tool) -> tuple[int | None, list[str]]:
        """Return the revision of the tool that the posted page showed, and the grade and verdict that it had."""
        revision, *choices = self.request.POST.get(f"shown-{tool.pk}", "").split(":")
        return int(revision) if revision.isdecimal() and len(revision) < 10 else None, choices

    def _judgements(self, server: Server) -> Iterator[ToolReview]:
        posted = self.request.POST
        for tool in server.tools.all():
            grade = posted.get(f"grade-{tool.pk}")
            verdict = posted.get(f"change-{tool.pk}")
            revision, shown_choices = self._shown(tool)
            is_untouched = [grade, verdict or ""] == shown_choices
            if grade is None or (is_untouched and revision != tool.revision):
                continue
            if grade == LATER:
                yield ToolReview(tool.pk, "", revision=revision)
            else:
                fingerprint = None if verdict == "" else posted.get(f"read-{tool.pk}")
                is_refused = verdict == "refuse" or (is_new(tool) and not grade)
                yield ToolReview(tool.pk, grade, fingerprint, not is_refused, revision)

    def post(self, request: HttpRequest, slug: str) -> HttpResponse:
        assert self.site
        server = self._server(slug)
        change = partial(review_tools, server, list(self._judgements(server)), by=self.actor)
        try:
            if question := ask_first(self.site, request, change, self.actor):
                return question
            change()
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request, slug)
        messages.success(request, _("The grades are saved. A role's grants decide who may use the tools."))
        return redirect(get_page_url(server))
