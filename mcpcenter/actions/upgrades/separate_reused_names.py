"""This step separates today's servers and roles from deleted ones, which release 0.1 left attached to their names."""

from django.db.models import Max

from audit.log import log_transaction
from audit.models import Event
from mcpcenter.actions import name_references
from mcpcenter.actions.audit_log.call_statistics import TallyBuilder
from mcpcenter.actions.audit_log.rollups import upsert_rows
from mcpcenter.actions.audit_log.session_grouping import Scope
from mcpcenter.models import Call, Channel, CheckResult, Progress, Provider, Role, Server, Session, Skill, Tally, Token
from mcpcenter.models.rollups import DAY_SECONDS
from mcpcenter.queries.audit_log import stored_calls
from mcpcenter.queries.audit_log.call_stats import get_period_start
from mcpcenter.queries.auth.actor import CENTER_ACTOR
from mcpcenter.queries.servers.reused_names import ReusedName, list_reused_names
from mcpcenter.queries.skills import list_skill_ids_on_servers


def run() -> None:
    """Detach the names of deleted servers and roles, and remove what a deleted server left under a reused name."""
    with log_transaction():
        name_references.detach_server_names(_find_missing_servers(), by=CENTER_ACTOR)
        name_references.detach_role_names(_find_missing_roles(), by=CENTER_ACTOR)
    for name in list_reused_names(Server.objects.all()):
        with log_transaction():
            skill_ids = list_skill_ids_on_servers([name.slug])
            CheckResult.objects.filter(of__skill__in=skill_ids, at__lt=name.added_at).delete()
            _recount_statistics(name)


def _find_missing_servers() -> set[str]:
    named = {slug for slugs in Token.objects.values_list("servers", flat=True) for slug in slugs}
    named.update(*(skill.servers for skill in Skill.objects.all()))
    return _exclude_marked_as_deleted(named) - set(Server.objects.values_list("slug", flat=True))


def _find_missing_roles() -> set[str]:
    lists = [*Token.objects.values_list("roles", flat=True), *Channel.objects.values_list("roles", flat=True)]
    named = {name for names in lists for name in names}
    named.update(*(provider.map_groups_to_roles(provider.groups) for provider in Provider.objects.all()))
    return _exclude_marked_as_deleted(named) - set(Role.objects.values_list("name", flat=True))


def _exclude_marked_as_deleted(names: set[str]) -> set[str]:
    return {name for name in names if not name.endswith(name_references.DELETED_SUFFIX)}


def _recount_statistics(name: ReusedName) -> None:
    """Replace the tallies up to the day of the deleted server's last event by those of today's server alone."""
    last_at = Event.objects.filter(name.deleted_server_events).aggregate(last=Max("at"))["last"]
    end = get_period_start(last_at.timestamp(), DAY_SECONDS) + DAY_SECONDS
    Tally.objects.filter(server=name.slug, start__lt=end).delete()
    counted = Call.objects.filter(server=name.slug, seq__range=(name.added_seq, Progress.get_position("figures")))
    bodies = counted.exclude(name.deleted_server_events).order_by("seq").values_list("body", flat=True)
    tallies = TallyBuilder()
    scopes_by_session: dict[str, set[Scope]] = {}
    for call in map(stored_calls.decode_call_record, bodies.iterator()):
        if call.at.timestamp() >= end:
            break
        scopes = {(name.slug, ""), (name.slug, call.tool or "")}
        used = scopes_by_session.setdefault(Session.build_key(call.actor_id, call.token_id, call.session), set())
        tallies.add(call, scopes, new_scopes=scopes - used)
        used |= scopes
    upsert_rows(Tally, tallies.build_rows())
