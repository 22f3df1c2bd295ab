"""This module holds the base class of the console's task pages."""

import time
from hashlib import sha256
from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpResponse
from django.template.response import TemplateResponse
from django.views import View

from mcpcenter.console.actor import get_actor
from mcpcenter.console.forms.posted_values import normalize_newlines, remove_nul
from mcpcenter.queries.auth.actor import Actor


class ConsolePage(View):
    """This view renders its `template` inside the admin site's frame."""

    site: AdminSite | None = None
    template: str

    @property
    def actor(self) -> Actor:
        return get_actor(self.request)

    def render(self, title: Any, **context: Any) -> HttpResponse:
        assert self.site
        site_context = self.site.each_context(self.request)
        return TemplateResponse(self.request, self.template, site_context | context | {"title": title})

    def render_live(self, title: Any, state: object, **context: Any) -> HttpResponse:
        """Render a page that polls for updates. A poll is answered with 204 until `state` or the minute changes."""
        fingerprint = sha256(repr((state, time.time() // 60)).encode()).hexdigest()[:16]
        if self.request.GET.get("seen") == fingerprint and "HX-Request" in self.request.headers:
            return HttpResponse(status=204)
        return self.render(title, seen=fingerprint, **context)

    def get_posted_text(self, name: str) -> str:
        """Return a posted field's text, trimmed and safe to store. It is empty if the field is missing."""
        return normalize_newlines(remove_nul(self.request.POST.get(name, ""))).strip()
