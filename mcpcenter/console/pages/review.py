"""Grading all of a server's tools on one page, and settling what has changed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.tools import Judgement, review
from mcpcenter.console.base import page_of
from mcpcenter.console.confirming import ask_first
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Server, Tool
from mcpcenter.models.base import GRADES
from mcpcenter.policy import cautions
from mcpcenter.policy.changes import Change, changes
from mcpcenter.policy.words import Kind
from mcpcenter.queries.access import require, visible
from mcpcenter.queries.servers import is_turned_down
from mcpcenter.queries.wording import caution_texts, suggestion_text

LATER = "later"


@dataclass(frozen=True, slots=True)
class Row:
    tool: Tool
    chosen: str
    why: str
    cautions: list[str]
    changes: list[Change]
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


class Review(Page):
    template = "console/review.html"

    def _server(self, slug: str) -> Server:
        server = get_object_or_404(visible(self.actor, Server), slug=slug)
        require(self.actor, "review", server)
        return server

    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        server = self._server(slug)
        rows = [self._row(tool) for tool in server.tools.select_related("reviewed", "seen").order_by("-kind", "name")]
        rows.sort(key=lambda row: (not row.changes, row.tool.reviewed_id is not None))
        warnings = caution_texts(cautions.about_command(server.command))
        return self.render(
            _("Review %(server)s") % {"server": server}, server=server, rows=rows, grades=GRADES, warnings=warnings
        )

    def _row(self, tool: Tool) -> Row:
        found = list(cautions.about_definition(Kind(tool.kind), tool.seen.parsed)) if tool.seen else []
        found = [each for each in found if not (tool.description and each[0] is cautions.Caution.VAGUE)]
        # Neither a suspect tool nor one whose grade was taken away gets a grade by a hasty click.
        is_suspect = any(caution is not cautions.Caution.VAGUE for caution, _detail in found)
        is_undecided = is_new(tool) and not is_turned_down(tool)
        suggested = (LATER if is_suspect else tool.suggestion.grade) if is_undecided else ""
        chosen = tool.grade or suggested
        # What was chosen on a page that showed another state of the tool must not come back with this one.
        if self._shown(tool)[0] in (None, tool.revision):
            chosen = self.request.POST.get(f"grade-{tool.pk}", chosen)
        differences = changes(tool.reviewed.parsed, tool.seen.parsed) if tool.reviewed and tool.seen else []
        why = suggestion_text(tool.suggestion)
        return Row(tool, chosen, why, caution_texts(found), differences, is_turned_down(tool))

    def _shown(self, tool: Tool) -> tuple[int | None, list[str]]:
        """Return the revision of the tool that the posted page showed, and the grade and verdict that it had."""
        revision, *choices = self.request.POST.get(f"shown-{tool.pk}", "").split(":")
        return int(revision) if revision.isdecimal() and len(revision) < 10 else None, choices

    def _judgements(self, server: Server) -> Iterator[Judgement]:
        posted = self.request.POST
        for tool in server.tools.all():
            grade = posted.get(f"grade-{tool.pk}")
            verdict = posted.get(f"change-{tool.pk}")
            revision, shown_choices = self._shown(tool)
            is_untouched = [grade, verdict or ""] == shown_choices
            if grade is None or (is_untouched and revision != tool.revision):
                continue
            if grade == LATER:
                yield Judgement(tool.pk, "", revision=revision)
            else:
                fingerprint = None if verdict == "" else posted.get(f"read-{tool.pk}")
                is_refused = verdict == "refuse" or (is_new(tool) and not grade)
                yield Judgement(tool.pk, grade, fingerprint, not is_refused, revision)

    def post(self, request: HttpRequest, slug: str) -> HttpResponse:
        assert self.site
        server = self._server(slug)
        change = partial(review, server, list(self._judgements(server)), by=self.actor)
        try:
            if question := ask_first(self.site, request, change, self.actor):
                return question
            change()
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request, slug)
        messages.success(request, _("The grades are saved. A role's grants decide who may use the tools."))
        return redirect(page_of(server))
