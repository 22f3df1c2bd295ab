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
from mcpcenter.queries.wording import caution_texts, suggestion_text


@dataclass(frozen=True, slots=True)
class Row:
    tool: Tool
    chosen: str
    why: str
    cautions: list[str]
    changes: list[Change]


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
        suggested = tool.suggestion.grade if tool.seen and not tool.reviewed and not is_suspect else ""
        chosen = self.request.POST.get(f"grade-{tool.pk}", tool.grade or suggested)
        differences = changes(tool.reviewed.parsed, tool.seen.parsed) if tool.reviewed and tool.seen else []
        return Row(tool, chosen, suggestion_text(tool.suggestion), caution_texts(found), differences)

    def _judgements(self, server: Server) -> Iterator[Judgement]:
        posted = self.request.POST
        for pk in server.tools.values_list("pk", flat=True):
            if f"grade-{pk}" in posted:
                verdict = posted.get(f"change-{pk}", "accept")
                yield Judgement(
                    pk, posted[f"grade-{pk}"], posted.get(f"read-{pk}") if verdict else None, verdict == "accept"
                )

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
