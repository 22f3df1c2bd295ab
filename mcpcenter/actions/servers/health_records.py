"""This module stores the results of checks, and servers' activity.

These are observations and not changes, so they are not in the audit log. Each locks the row that it is about, which
keeps that row from being deleted meanwhile.
"""

from mcpcenter.actions.delete_oldest_rows import delete_all_but_latest
from mcpcenter.actions.row_locks import locking_rows
from mcpcenter.models import Activity, CheckResult, Health, Server
from mcpcenter.queries.checks import select_results

MAX_RESULTS_KEPT = 1500
MAX_DETAIL_LENGTH = 2000


def save_health(result: Health) -> Health:
    """Store a health check's result, unless its server has been deleted, and return it."""
    result.detail = result.detail[-MAX_DETAIL_LENGTH:].replace("\0", "")
    with locking_rows(result.server) as exists:
        if exists:
            result.save()
            delete_all_but_latest(Health.objects.filter(server=result.server), MAX_RESULTS_KEPT)
    return result


def save_check_result(result: CheckResult) -> CheckResult:
    """Store a check's result, unless its check or server has been deleted, and return it."""
    result.detail = result.detail[:MAX_DETAIL_LENGTH].replace("\0", "")
    subject = result.of or result.server
    assert subject
    rows = [row for row in (result.server, result.of) if row]
    with locking_rows(*rows) as all_exist:
        if all_exist:
            result.save()
            delete_all_but_latest(select_results(subject), MAX_RESULTS_KEPT)
    return result


def save_activity(slug: str, sessions: int, output: str) -> None:
    """Store a server's number of open sessions, and its latest output if it has any."""
    fields: dict[str, int | str] = {"sessions": sessions}
    if output:
        fields["output"] = output
    server = Server.objects.filter(slug=slug).first()
    if server is None:
        return
    with locking_rows(server) as exists:
        if exists:
            Activity.objects.update_or_create(server=server, defaults=fields)
