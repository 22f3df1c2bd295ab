"""This module finds the checks that are due, and reads and describes their results.

A check's subject is either a `Check` row or a server, which stands for that server's basic check.
"""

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
from mcpcenter.queries.servers.check_schedule import DUE_MARGIN
from mcpcenter.queries.skills import list_skill_ids_on_servers

BASIC_CHECK_INTERVAL = timedelta(days=1)
MAX_SHOWN_RESULTS = 30


def digest_checked_definitions(subject: Check | Server) -> str:
    """Return a digest that changes whenever the check, or a definition that it exercises, changes."""
    if isinstance(subject, Server):
        return hash_json([subject.address, list(subject.tools.order_by("pk").values_list("seen"))])
    step_tools = Q.create([Q(server__slug=step["server"], name=step["tool"]) for step in subject.skill.steps], Q.OR)
    tools = Tool.objects.filter(step_tools).order_by("pk").values_list("seen", "reviewed")
    return hash_json([subject.revision, subject.skill.revision, list(tools)])


def select_results(subject: Check | Server) -> QuerySet[CheckResult]:
    """Return all results of a check, newest first."""
    condition = Q(of=None, server=subject) if isinstance(subject, Server) else Q(of=subject)
    return CheckResult.objects.filter(condition).order_by("-pk")


def select_latest_results(subject: Check | Server) -> QuerySet[CheckResult]:
    return select_results(subject).select_related("server")[:MAX_SHOWN_RESULTS]


def select_server_checks(server: Server) -> QuerySet[Check]:
    """Return the checks whose skill has a step on the server."""
    return Check.objects.filter(skill__in=list_skill_ids_on_servers([server.slug]))


def select_checkable_servers() -> QuerySet[Server]:
    return Server.objects.filter(enabled=True, local=False)


def iter_due_checks() -> Iterator[Check | Server]:
    """Yield the checks, and the servers' basic checks, that should run unattended now."""
    checks = Check.objects.exclude(account=None).select_related("skill", "account")
    servers = select_checkable_servers().exclude(first_discovered_at=None)
    subjects: list[Check | Server] = [*checks, *servers]
    yield from filter(_is_due, subjects)


def _is_due(subject: Check | Server) -> bool:
    last = select_results(subject).filter(is_unattended=True).first()
    if last is None or last.definitions != digest_checked_definitions(subject):
        return True
    interval = BASIC_CHECK_INTERVAL if isinstance(subject, Server) else timedelta(minutes=subject.every_minutes)
    elapsed = abs(now() - last.at)  # The clock may have been set back.
    return bool(interval) and elapsed >= interval - DUE_MARGIN


def select_failing_results() -> QuerySet[CheckResult]:
    """Return the last unattended result of each check, if it failed.

    A server that fails `doctor` is left out, because it is reported as being down.
    """
    results = CheckResult.objects.filter(is_unattended=True)
    last_of_checks = results.exclude(of=None).values("of").annotate(last=Max("pk")).values("last")
    last_of_servers = results.filter(of=None).values("server").annotate(last=Max("pk")).values("last")
    latest = CheckResult.objects.filter(Q(pk__in=last_of_checks) | Q(pk__in=last_of_servers))
    return latest.exclude(fault__in=("", "doctor")).select_related("of__skill", "server")


def list_check_histories(server: Server) -> list[tuple[Check | Server, list[CheckResult]]]:
    """Return the server's basic check and each check that uses it, with their latest results, newest first."""
    latest = CheckResult.objects.select_related("server").order_by("-pk")[:MAX_SHOWN_RESULTS]
    checks: Any = select_server_checks(server).prefetch_related(Prefetch("results", latest, "latest"))
    return [(server, list(select_latest_results(server))), *((check, check.latest) for check in checks)]


def _find_quoted_server(result: CheckResult) -> Server | None:
    """Return the server whose output the result's detail quotes, if that server still exists."""
    if result.server is None or result.of_id is None:
        return result.server
    # A check that began before this server was discovered may have called a deleted one of the same name.
    discovered_at = result.server.first_discovered_at
    return result.server if discovered_at and discovered_at <= result.at else None


def format_check_result(result: CheckResult, reader: Actor) -> str:
    """Describe a result. The server's own output is included only for its owner, administrators and auditors."""
    server = _find_quoted_server(result)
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
    parts = [text]
    if result.figures:
        stats = _("%(completion)s%% of %(rounds)s rounds completed; mean %(mean)s s, p95 %(p95)s s.")
        parts.append(stats % result.figures)
    if result.detail and may_read:
        parts.append(result.detail)
    return " ".join(parts)
