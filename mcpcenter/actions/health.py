"""Keeping what was heard from a server. This is observation, not change, so it is not in the log."""

from audit.log import recording
from mcpcenter.actions.trimming import keep_latest
from mcpcenter.models import Activity, CheckResult, Health, Server
from mcpcenter.queries.checks import results_of

KEPT = 1500
LONGEST_DETAIL = 2000


def note(result: Health) -> Health:
    result.detail = result.detail[-LONGEST_DETAIL:].replace("\0", "")

    with recording():
        if Server.objects.filter(pk=result.server_id).exists():
            result.save()
            keep_latest(Health.objects.filter(server=result.server), KEPT)
    return result


def note_result(result: CheckResult) -> CheckResult:
    result.detail = result.detail[:LONGEST_DETAIL].replace("\0", "")
    subject = result.of or result.server
    assert subject
    with recording():
        if type(subject).objects.filter(pk=subject.pk).exists():
            result.save()
            keep_latest(results_of(subject), KEPT)
    return result


def note_activity(slug: str, sessions: int, output: str) -> None:
    with recording():
        if server := Server.objects.filter(slug=slug).first():
            seen = {"sessions": sessions} | ({"output": output} if output else {})
            Activity.objects.update_or_create(server=server, defaults=seen)
