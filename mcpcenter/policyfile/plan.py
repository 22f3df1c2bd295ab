"""This module works out which entries of a policy file differ from the center, without locking the audit log.

A file is a list of steps, about one for each entry. A step compares its entry with the database and yields the writes
that would make the two match. Planning keeps the steps that yield anything. Applying runs those steps again and makes
their writes, because a write can depend on earlier ones: a grant needs the id of a server that the same file adds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from django.db.models import Count, Max, Sum
from django.utils.translation import gettext as _

from audit.log import read_versions
from mcpcenter import models
from mcpcenter.models import AuditedModel, User
from mcpcenter.policyfile.comparison import CenterState, load_users
from mcpcenter.policyfile.sections import center_settings, pruning, roles, secrets, servers, skills, users
from mcpcenter.policyfile.writes import ConfirmNames, Write
from mcpcenter.policyfile.yaml_nodes import Node, PolicyError

SECTIONS = ("users", "servers", "roles", "limits", "secrets", *center_settings.SECTIONS, *skills.SECTIONS)
# The tables that a policy file describes.
TABLES: tuple[type[AuditedModel], ...] = (
    *(models.User, models.Server, models.Tool, models.Role, models.Membership, models.Grant, models.Approver),
    *(models.Rule, models.Limit, models.Skill, models.Check, models.Channel, models.Provider),
    *(models.GradeTerms, models.Controls),
)


class Step(NamedTuple):
    """A step compares one entry or section of the file with the database."""

    compare: Callable[[CenterState], Iterator[Write]]
    # Earlier writes can change its rows, as deleting a role takes the role out of channels.
    follows_other_steps: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan holds the steps of a policy file that have something to write, as of one version of the database."""

    root: Node
    prune: bool
    confirm_names: bool
    version: Sequence[object]
    users: Mapping[str, User]  # Reading thousands of users again would hold up calls longer than a small change does.
    steps: Sequence[Step] = ()

    def is_current(self) -> bool:
        """Return whether everything that the file describes is as it was when the plan was made."""
        return self.version == _read_version()

    def iter_writes(self) -> Iterator[Write]:
        """Yield the writes. The caller holds the log's lock, and makes each write before it takes the next."""
        if self.is_current():
            state = CenterState(self.users)
            steps = self.steps
        else:
            # Every step compares before it writes, so running them all plans again and applies in one pass.
            state = CenterState(load_users())
            steps = list(_iter_all_steps(self, state))
        for step in steps:
            yield from step.compare(state)


def make_plan(root: Node, *, prune: bool = False, confirm_names: bool = False) -> Plan:
    """Compare a policy file with the center. This only reads, so calls go on meanwhile."""
    plan = _compare_file(root, prune, confirm_names)
    # An outdated plan is made again under the lock, so a second try here may spare calls that wait.
    return plan if plan.is_current() else _compare_file(root, prune, confirm_names)


def _compare_file(root: Node, prune: bool, confirm_names: bool) -> Plan:
    version = _read_version()  # First, so that any change to the rows that are read next outdates the plan.
    plan = Plan(root, prune, confirm_names, version, load_users())
    state = CenterState(plan.users)
    all_steps = list(_iter_all_steps(plan, state))
    needed: list[Step] = []
    for index, step in enumerate(all_steps):
        try:
            if (step.follows_other_steps and needed) or next(step.compare(state), None) is not None:
                needed.append(step)
        except PolicyError:
            # Applying reports the first error, which may be one that only an earlier write can find.
            needed += all_steps[index:]
            break
    return replace(plan, steps=needed)


def _iter_all_steps(plan: Plan, state: CenterState) -> Iterator[Step]:
    """Yield the file's steps in an order in which each row is written before those that name it."""
    root = plan.root
    sections = root.fields(SECTIONS)
    if not sections:
        raise root.build_error(_("the file is empty. It needs at least one of users, servers and roles."))
    user_nodes = root.section("users")
    server_nodes = root.section("servers")
    role_nodes = root.section("roles")

    new_people, other_users = users.split_users(user_nodes, state)
    yield Step(partial(users.compare_new_people, new_people))
    for name, node in other_users.items():
        yield Step(partial(users.compare_user, name, node))
    if plan.prune:
        yield Step(partial(pruning.prune_unnamed_rows, root))
    for name, node in root.section("secrets").items():
        yield Step(partial(secrets.compare_secret, name, node))
    for slug, node in server_nodes.items():
        yield Step(partial(servers.compare_server, slug, node, prune=plan.prune, confirm_names=plan.confirm_names))
    yield Step(partial(skills.compare_sections, root, prune=plan.prune), follows_other_steps=True)
    for name, node in role_nodes.items():
        yield Step(partial(roles.compare_role, name, node))
    for slug, node in server_nodes.items():
        yield Step(partial(servers.compare_rules_and_limits, slug, node))
    if plan.prune or "limits" in sections:
        yield Step(partial(roles.compare_limits, sections.get("limits")))
    yield Step(lambda _state: center_settings.compare_sections(root, prune=plan.prune), follows_other_steps=True)
    for name, node in user_nodes.items():
        yield Step(partial(users.compare_user_grants, name, node))
    if plan.confirm_names:
        yield Step(lambda _state: iter([ConfirmNames()]))


def _read_version() -> list[object]:
    """Return a value that changes with every change to what a policy file describes.

    The policy's version covers only what decides calls. Other fields, such as `is_admin`, are covered by a summary of
    their table: an edit raises a row's revision, a new row raises the highest id, and a deletion lowers the count.
    """
    policy_version, _ticket_version = read_versions()
    version: list[object] = [policy_version]
    for model in TABLES:
        if model.non_policy_fields:
            version.append(model._default_manager.aggregate(Count("pk"), Max("pk"), Sum("revision")))
    return version
