"""Which checks are due, and what they last found."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Max, Prefetch, Q, QuerySet
from django.utils.timezone import now
from django.utils.translation import gettext as _

from mcpcenter.models import Check, CheckResult, Server, Tool
from mcpcenter.policy.tools.definition import hash_json
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, has_permission
from mcpcenter.queries.skills import list_skill_ids_on_servers

BASIC_CHECK_INTERVAL = timedelta(days=1)
MAX_SHOWN_RESULTS = 30


def digest_checked_definitions(subject: Check | Server) -> str:
    """A digest that moves when anything that it tries has changed."""
    if isinstance(subject, Server):
        return hash_json([subject.address, list(subject.tools.order_by("pk").values_list("seen"))])
    named = Q.create([Q(server__slug=step["server"], name=step["tool"]) for step in subject.skill.steps], Q.OR)
    tools = Tool.objects.filter(named).order_by("pk").values_list("seen", "reviewed")
    return hash_json([subject.revision, subject.skill.revision, list(tools)])


def select_results(subject: Check | Server) -> QuerySet[CheckResult]:
    own = Q(of=None, server=subject) if isinstance(subject, Server) else Q(of=subject)
    return CheckResult.objects.filter(own).order_by("-pk")


def select_latest_results(subject: Check | Server) -> QuerySet[CheckResult]:
    return select_results(subject).select_related("server")[:MAX_SHOWN_RESULTS]


def select_server_checks(server: Server) -> QuerySet[Check]:
    return Check.objects.filter(skill__in=list_skill_ids_on_servers([server.slug]))


def select_checkable_servers() -> QuerySet[Server]:
    return Server.objects.filter(enabled=True, local=False)


def iter_due_checks() -> Iterator[Check | Server]:
    subjects: list[Check | Server] = [*Check.objects.exclude(account=None).select_related("skill", "account")]
    for subject in [*subjects, *select_checkable_servers().exclude(first_discovered_at=None)]:
        last = select_results(subject).filter(is_unattended=True).first()
        every = BASIC_CHECK_INTERVAL if isinstance(subject, Server) else timedelta(minutes=subject.every_minutes)
        if (
            not last
            or last.definitions != digest_checked_definitions(subject)
            or (every and abs(now() - last.at) >= every)
        ):
            yield subject


def select_failing_results() -> QuerySet[CheckResult]:
    """The last unattended result of each, where it failed. A server that is down is told of as such."""
    results = CheckResult.objects.filter(is_unattended=True)
    of_checks = results.exclude(of=None).values("of").annotate(last=Max("pk")).values("last")
    basic = results.filter(of=None).values("server").annotate(last=Max("pk")).values("last")
    latest = CheckResult.objects.filter(Q(pk__in=of_checks) | Q(pk__in=basic))
    return latest.exclude(fault__in=("", "doctor")).select_related("of__skill", "server")


def list_check_histories(server: Server) -> list[tuple[Check | Server, list[CheckResult]]]:
    """Each with its latest results, the last one first."""
    latest = Prefetch(
        "results", CheckResult.objects.select_related("server").order_by("-pk")[:MAX_SHOWN_RESULTS], "latest"
    )
    checks: Any = select_server_checks(server).prefetch_related(latest)
    return [(server, list(select_latest_results(server))), *((check, check.latest) for check in checks)]


def _quoted_server(result: CheckResult) -> Server | None:
    """Return the server whose words the result's detail holds, if it is still there."""
    if result.server is None or result.of_id is None:
        return result.server
    # A check that began before this server was discovered may have called a deleted one of the same name.
    discovered_at = result.server.first_discovered_at
    return result.server if discovered_at and discovered_at <= result.at else None


def format_check_result(result: CheckResult, reader: Actor) -> str:
    """What a server said is for its owner, and for those who see all."""
    server = _quoted_server(result)
    may_read = reader.sees_all or bool(server and has_permission(reader, Verb.INSPECT, server))
    text = {
        "": _("It passed."),
        "doctor": _("The server does not pass `doctor`."),
        "open": _("The server lists its tools without any credential."),
        "step": _('Step "%(step)s" failed.'),
        "expectation": _('An expectation of step "%(step)s" does not hold.'),
        "skill": _("The skill could not be run."),
        "load": _("It is past a threshold."),
    }[result.fault] % {"step": result.step}
    figures = _("%(completion)s%% of %(rounds)s rounds completed; mean %(mean)s s, p95 %(p95)s s.")
    return " ".join(filter(None, [text, result.figures and figures % result.figures, result.detail * may_read]))
