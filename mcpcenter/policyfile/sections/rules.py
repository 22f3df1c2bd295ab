"""Rules and limits, in and out."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _

from mcpcenter.models import Limit, Role, Rule, Server
from mcpcenter.policy.rules.registry import RULE_KINDS, Setting
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import schema
from mcpcenter.policyfile.yaml_nodes import Node

READERS = {list[str]: Node.one_or_more, str: Node.text, int: Node.integer, float: Node.number}


def read_rule(item: Node, server: Server, roles: Mapping[str, Role]) -> Rule:
    given = item.fields([*schema.RULE, "role", *RULE_KINDS])
    kinds = [name for name in given if name in RULE_KINDS]
    if len(kinds) != 1:
        raise item.build_error(_("a rule takes exactly one of: %(kinds)s.") % {"kinds": ", ".join(RULE_KINDS)})
    node, settings = given[kinds[0]], RULE_KINDS[kinds[0]].settings
    # A kind with one setting takes its value directly.
    nodes = dict.fromkeys(settings, node) if len(settings) == 1 else node.fields(settings)
    values = {name: _read_setting(settings[name], value) for name, value in nodes.items()}
    rule = Rule(server=server, role=_role(given, roles), kind=kinds[0], settings=values)
    schema.fill_row(rule, schema.RULE, given)
    return rule


def _read_setting(setting: Setting, node: Node) -> Any:
    return node.choice(setting.choices) if setting.choices else READERS[setting.form](node)


def _role(given: Mapping[str, Node], roles: Mapping[str, Role]) -> Role | None:
    return roles[given["role"].choice(roles)] if "role" in given else None


def read_limit(
    item: Node, roles: Mapping[str, Role], *, server: Server | None = None, role: Role | None = None
) -> Limit:
    given = item.fields([*schema.LIMIT, "role"] if server else schema.LIMIT)
    limit = Limit(server=server, role=role or _role(given, roles))
    schema.fill_row(limit, schema.LIMIT, given)
    return limit


def export_rule(rule: Rule) -> Json:
    settings = next(iter(rule.settings.values())) if len(RULE_KINDS[rule.kind].settings) == 1 else rule.settings
    return _with_role(rule, schema.export_row(rule, schema.RULE)) | {rule.kind: settings}


def export_limit(limit: Limit) -> Json:
    written = schema.export_row(limit, schema.LIMIT) | ({"per": limit.per} if limit.calls else {})
    return _with_role(limit, written) if limit.server_id else written


def _with_role(row: Rule | Limit, written: Json) -> Json:
    if len(written.get("tool", ())) == 1:
        written["tool"] = written["tool"][0]
    return written | ({"role": row.role.name} if row.role else {})
