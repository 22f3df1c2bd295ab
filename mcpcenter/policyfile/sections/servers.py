"""This module compares and exports the `servers` section."""

from collections.abc import Iterator

from mcpcenter.actions.servers.grade_patterns import set_grade_patterns
from mcpcenter.models import Limit, Rule, Server
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.comparison import CenterState, compare_row, compare_row_list
from mcpcenter.policyfile.sections import grades
from mcpcenter.policyfile.sections.rules import export_limit, export_rule, read_limit, read_rule
from mcpcenter.policyfile.writes import DiscoverServer, SaveGrades, Write
from mcpcenter.policyfile.yaml_nodes import Node, list_items
from mcpcenter.queries.policy.prefetching import prefetch_with_related

KEYS = (*keys_and_defaults.SERVER, "owner", "rules", "limits", *grades.KEYS)


def compare_server(slug: str, node: Node, state: CenterState, *, prune: bool, confirm_names: bool) -> Iterator[Write]:
    """Compare a server's settings and grades, and ask for discovery if its tools at this address are unknown."""
    given = node.fields(KEYS)
    server = state.servers.setdefault(slug, Server(slug=slug))
    before = server.get_recorded_state()
    address_before = server.address
    keys_and_defaults.fill_row(server, keys_and_defaults.SERVER, given)
    server.transport = server.transport or server.default_transport
    server.owner = state.users[given["owner"].choice(state.users)] if "owner" in given else None
    set_grade_patterns(server, grades.read_first_grades(given))
    yield from compare_row(server, before, node)

    draft = grades.draft_grades(server, given, prune=prune, confirm_names=confirm_names)
    changes = draft.find_changes()
    if not changes.is_empty:
        yield SaveGrades(changes)
    if server.first_discovered_at is None or server.address != address_before:
        yield DiscoverServer(server)


def compare_rules_and_limits(slug: str, node: Node, state: CenterState) -> Iterator[Write]:
    """Compare a server's rules and limits. They can name roles, so this follows the `roles` section."""
    server = state.servers[slug]
    given = node.entries()
    is_saved = server.pk is not None  # While planning, a new server is not.
    rules = [(read_rule(item, server, state.roles), item) for item in list_items(given.get("rules"))]
    yield from compare_row_list(server.rules.select_related("role") if is_saved else (), rules)
    limits = [(read_limit(item, state.roles, server=server), item) for item in list_items(given.get("limits"))]
    yield from compare_row_list(server.limits.all() if is_saved else (), limits)


def has_rules(root: Node) -> bool:
    """Return whether the file gives any server rules."""
    return any("rules" in server.entries() for server in root.section("servers").values())


def export_servers() -> Json:
    servers = Server.objects.select_related("owner").prefetch_related(
        "tools", prefetch_with_related(Rule, "rules", "role"), prefetch_with_related(Limit, "limits", "role")
    )
    return {server.slug: _export_server(server) for server in servers}


def _export_server(server: Server) -> Json:
    exported = keys_and_defaults.export_row(server, keys_and_defaults.SERVER)
    if server.transport == server.default_transport:
        del exported["transport"]
    if server.owner:
        exported["owner"] = server.owner.username
    exported |= grades.export_grades(server)
    return exported | keys_and_defaults.drop_empty(
        rules=[export_rule(rule) for rule in server.rules.all()],
        limits=[export_limit(limit) for limit in server.limits.all()],
    )
