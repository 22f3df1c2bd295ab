"""Runs a skill's check or a server's basic check from a thread, and stores the result."""

import time

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from mcpcenter.actions.servers import health_records
from mcpcenter.calls.discovery.basic_check import run_basic_check
from mcpcenter.calls.service import run_sync
from mcpcenter.calls.skills.checks import build_calls, combine_rounds, run_rounds
from mcpcenter.models import Check, CheckResult, Server
from mcpcenter.policy.decision import Caller
from mcpcenter.queries.auth.actor import Actor
from mcpcenter.queries.auth.permissions import Verb, require_permission
from mcpcenter.queries.checks import digest_checked_definitions


def run_check(subject: Check | Server, *, by: Actor) -> CheckResult:
    """Run a check, or the basic check of a server, and return its stored result."""
    require_permission(by, Verb.DISCOVER if isinstance(subject, Server) else Verb.RUN, subject)
    definitions = digest_checked_definitions(subject)
    start_time = time.perf_counter()
    result = run_basic_check(subject, by=by) if isinstance(subject, Server) else _run_skill_check(subject, by)
    result.definitions = definitions
    result.seconds = time.perf_counter() - start_time
    return health_records.save_check_result(result)


def _run_skill_check(check: Check, by: Actor) -> CheckResult:
    member = check.account or by.member
    if member is None:
        raise ValidationError(_("Give %(check)s a service account to run as.") % {"check": check})
    caller = Caller(member.pk, is_local=False, is_unattended=check.account is not None)
    calls = build_calls(check, caller, by.interface)
    rounds = run_sync(lambda service: run_rounds(service.call, service.database, check, calls))
    return combine_rounds(check, caller, rounds)
