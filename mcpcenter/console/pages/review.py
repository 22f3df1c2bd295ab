"""Grading all of a server's tools on one page."""

from dataclasses import dataclass

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.translation import gettext as _

from mcpcenter.actions.tools import review
from mcpcenter.console.base import page_of
from mcpcenter.console.pages.base import Page
from mcpcenter.models import Server, Tool
from mcpcenter.models.base import GRADES
from mcpcenter.policy.words import ToolState
from mcpcenter.queries.access import require, visible
from mcpcenter.queries.wording import suggestion_text


@dataclass(frozen=True, slots=True)
class Row:
    tool: Tool
    chosen: str
    why: str

    @property
    def is_changed(self) -> bool:
        return self.tool.reviewed_id is not None and self.tool.seen_id not in (None, self.tool.reviewed_id)


class Review(Page):
    template = "console/review.html"

    def _server(self, slug: str) -> Server:
        server = get_object_or_404(visible(self.actor, Server), slug=slug)
        require(self.actor, "review", server)
        return server

    def get(self, request: HttpRequest, slug: str) -> HttpResponse:
        server = self._server(slug)
        tools = server.tools.select_related("reviewed", "seen").order_by("-kind", "name")
        rows = [Row(tool, self._preselected(tool), suggestion_text(tool.suggestion)) for tool in tools]
        rows.sort(key=lambda row: row.tool.state in (ToolState.ACTIVE, ToolState.GONE))
        return self.render(_("Review %(server)s") % {"server": server}, server=server, rows=rows, grades=GRADES)

    def _preselected(self, tool: Tool) -> str:
        # A grade that was taken away on purpose must not come back with the next review.
        is_new = tool.seen_id and not tool.reviewed_id
        return self.request.POST.get(f"grade-{tool.pk}", tool.grade or (tool.suggestion.grade if is_new else ""))

    def post(self, request: HttpRequest, slug: str) -> HttpResponse:
        server = self._server(slug)
        verdicts = [
            (pk, request.POST[f"grade-{pk}"], request.POST.get(f"read-{pk}"))
            for pk in server.tools.values_list("pk", flat=True)
            if f"grade-{pk}" in request.POST
        ]
        try:
            review(server, verdicts, by=self.actor)
        except ValidationError as refusal:
            messages.error(request, " ".join(refusal.messages))
            return self.get(request, slug)
        messages.success(request, _("The grades are saved. A role's grants decide who may use the tools."))
        return redirect(page_of(server))
