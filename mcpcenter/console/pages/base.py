"""What the workflow pages have in common."""

import time
from hashlib import sha256
from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpResponse
from django.template.response import TemplateResponse
from django.views import View

from mcpcenter.console.admin_base.model_admin import get_actor
from mcpcenter.queries.auth.actor import Actor


class ConsolePage(View):
    site: AdminSite | None = None
    template: str

    @property
    def actor(self) -> Actor:
        return get_actor(self.request)

    def render(self, title: Any, **context: Any) -> HttpResponse:
        assert self.site
        return TemplateResponse(
            self.request, self.template, self.site.each_context(self.request) | context | {"title": title}
        )

    def render_live(self, title: Any, gist: object, **context: Any) -> HttpResponse:
        """For a page that asks again and again. It is sent anew when its gist changes, and once a minute."""
        seen = sha256(repr((gist, time.time() // 60)).encode()).hexdigest()[:16]
        if self.request.GET.get("seen") == seen and "HX-Request" in self.request.headers:
            return HttpResponse(status=204)
        return self.render(title, seen=seen, **context)

    def get_posted_text(self, name: str) -> str:
        return self.request.POST.get(name, "").replace("\0", "").replace("\r\n", "\n").strip()
