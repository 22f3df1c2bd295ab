"""The first page: what needs attention, and what to do next."""

from itertools import islice
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from mcpcenter.console.pages.base import Page
from mcpcenter.models import Call, Controls, Rule, Server
from mcpcenter.policy.approvers import gaps
from mcpcenter.queries import snapshot
from mcpcenter.queries.access import may, visible
from mcpcenter.queries.approvals import pending, with_details
from mcpcenter.queries.servers import flawed_rules, with_status
from mcpcenter.upstream.steps import is_down


class Home(Page):
    template = "console/home.html"

    def get(self, request: HttpRequest) -> HttpResponse:
        servers: list[Any] = list(with_status(visible(self.actor, Server)))
        managed = [server for server in servers if may(self.actor, "review", server)]
        return self.render(
            _("Overview"),
            approvals=with_details(pending(self.actor)).order_by("created_at")[:10],
            failing=[server for server in managed if is_down(server.last_cause)],
            unreviewed=[server for server in managed if server.unreviewed],
            flawed=flawed_rules(visible(self.actor, Rule)),
            gaps=list(islice(gaps(snapshot.current(), snapshot.facts()), 10)) if self.actor.sees_all else (),
            controls=Controls.objects.get(),
            calls=visible(self.actor, Call).order_by("-seq")[:10],
            may_register=not servers and may(self.actor, "add", Server),
        )
