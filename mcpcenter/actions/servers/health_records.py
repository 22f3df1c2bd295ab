"""Keeping what was heard from a server. This is observation, not change, so it is not in the log."""

from audit.log import log_transaction
from mcpcenter.actions.trimming import delete_all_but_latest
from mcpcenter.models import Activity, CheckResult, Health, Server
from mcpcenter.queries.checks import select_results

MAX_RESULTS_KEPT = 1500
MAX_DETAIL_LENGTH = 2000


def save_health(result: Health) -> Health:
    result.detail = result.detail[-MAX_DETAIL_LENGTH:].replace("\0", "")

    with log_transaction():
        if Server.objects.filter(pk=result.server_id).exists():
            result.save()
            delete_all_but_latest(Health.objects.filter(server=result.server), MAX_RESULTS_KEPT)
    return result


def save_check_result(result: CheckResult) -> CheckResult:
    result.detail = result.detail[:MAX_DETAIL_LENGTH].replace("\0", "")
    subject = result.of or result.server
    assert subject
    with log_transaction():
        if type(subject).objects.filter(pk=subject.pk).exists():
            result.save()
            delete_all_but_latest(select_results(subject), MAX_RESULTS_KEPT)
    return result


def save_activity(slug: str, sessions: int, output: str) -> None:
    with log_transaction():
        if server := Server.objects.filter(slug=slug).first():
            seen = {"sessions": sessions} | ({"output": output} if output else {})
            Activity.objects.update_or_create(server=server, defaults=seen)
