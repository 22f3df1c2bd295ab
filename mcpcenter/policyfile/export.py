"""The policy as a file that `apply` reads."""

from collections.abc import Iterable
from io import StringIO
from typing import Any

from ruamel.yaml import YAML

from mcpcenter.models import Approver, Grant, Limit, Membership, Role, Rule, Secret, Server, User
from mcpcenter.models.roles import ALL_SERVERS
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.sections import center_settings, skills
from mcpcenter.policyfile.sections.grades import export_grades
from mcpcenter.policyfile.sections.rules import export_limit, export_rule
from mcpcenter.queries.policy.prefetching import prefetch_role_details, prefetch_with_related


def export_policy() -> str:
    users = User.objects.select_related("owner").prefetch_related(prefetch_with_related(Grant, "grants", "server"))
    servers = Server.objects.select_related("owner").prefetch_related(
        "tools", prefetch_with_related(Rule, "rules", "role"), prefetch_with_related(Limit, "limits", "role")
    )
    roles = prefetch_role_details(Role.objects.all()).prefetch_related("limits")
    document = {
        "users": {
            user.username: _filled(
                schema.export_row(user, schema.USER),
                owner=user.owner and str(user.owner),
                grants=_grants(user.grants.all()),
            )
            for user in users
        },
        "servers": {server.slug: _server(server) for server in servers},
        "roles": {role.name: _role(role) for role in roles},
    }
    limits = list(map(export_limit, Limit.objects.filter(server=None, role=None)))
    secrets = {row.name: {row.source: row.location} for row in Secret.objects.exclude(source=Secret.Source.STORED)}
    document = _filled(
        document, limits=limits, secrets=secrets, **center_settings.export_sections(), **skills.export_sections()
    )
    yaml, text = YAML(typ="safe", pure=True), StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def _filled(written: Json, **more: Any) -> Json:
    return written | {key: value for key, value in more.items() if value}


def _server(server: Server) -> Json:
    written = _filled(schema.export_row(server, schema.SERVER), owner=server.owner and server.owner.username)
    if server.transport == server.default_transport:
        del written["transport"]
    rules, limits = list(map(export_rule, server.rules.all())), list(map(export_limit, server.limits.all()))
    return _filled(written | export_grades(server), rules=rules, limits=limits)


def _role(role: Any) -> Json:
    lasting = [row for row in role.memberships.all() if row.source == Membership.Source.MANUAL and not row.expires_at]
    return _filled(
        schema.export_row(role, schema.ROLE),
        members=sorted(row.username for row in lasting),
        grants=_grants(role.grants.all()),
        limits=[export_limit(limit) for limit in role.limits.all() if not limit.server_id],
        approves=[_approver(row) for row in sorted(role.approves.all(), key=lambda row: row.pk)],
    )


def _grants(grants: Iterable[Grant]) -> list[Json]:
    lasting = sorted((grant for grant in grants if not grant.expires_at), key=lambda grant: grant.pk)
    return [
        ({} if grant.skills else {"server": grant.server_slug or ALL_SERVERS}) | schema.export_row(grant, schema.GRANT)
        for grant in lasting
    ]


def _approver(row: Approver) -> Json | str:
    server = row.server_slug or ALL_SERVERS
    return {"server": server, "tools": row.tools} if row.tools else server
