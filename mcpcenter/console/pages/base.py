"""What the workflow pages have in common."""

from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpResponse
from django.template.response import TemplateResponse
from django.views import View

from mcpcenter.console.base import actor_of
from mcpcenter.queries.actor import Actor


class Page(View):
    site: AdminSite | None = None
    template: str

    @property
    def actor(self) -> Actor:
        return actor_of(self.request)

    def render(self, title: Any, **context: Any) -> HttpResponse:
        assert self.site
        return TemplateResponse(
            self.request, self.template, self.site.each_context(self.request) | context | {"title": title}
        )
