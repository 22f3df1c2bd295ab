"""This module reads rules and limits from the policy file, and writes them for an export."""

from collections.abc import Mapping
from typing import Any

from django.utils.translation import gettext as _

from mcpcenter.models import Limit, Role, Rule, Server
from mcpcenter.policy.rules.registry import RULE_KINDS
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.types import Json
from mcpcenter.policyfile import keys_and_defaults
from mcpcenter.policyfile.yaml_nodes import Node

READER_BY_TYPE = {list[str]: Node.one_or_more, str: Node.text, int: Node.integer, float: Node.number}


def read_rule(item: Node, server: Server, roles: Mapping[str, Role]) -> Rule:
    """Return an unsaved rule. Its kind is the one key that names a kind, and that key's value gives the settings."""
    given = item.fields([*keys_and_defaults.RULE, "role", *RULE_KINDS])
    kinds = [RULE_KINDS[name] for name in given if name in RULE_KINDS]
    if len(kinds) != 1:
        raise item.build_error(_("a rule takes exactly one of: %(kinds)s.") % {"kinds": ", ".join(RULE_KINDS)})
    [kind] = kinds
    node = given[kind.name]
    nodes = dict.fromkeys(kind.settings, node) if _takes_bare_value(kind) else node.fields(kind.settings)
    settings = {name: _read_setting(kind.settings[name], value) for name, value in nodes.items()}
    rule = Rule(server=server, role=_read_role(given, roles), kind=kind.name, settings=settings)
    keys_and_defaults.fill_row(rule, keys_and_defaults.RULE, given)
    return rule


def _takes_bare_value(kind: RuleKind) -> bool:
    """Return whether the kind has just one setting, a required one. It is then written without its name."""
    return len(kind.settings) == 1 and all(setting.required for setting in kind.settings.values())


def _read_setting(setting: Setting, node: Node) -> Any:
    return node.choice(setting.choices) if setting.choices else READER_BY_TYPE[setting.value_type](node)


def _read_role(given: Mapping[str, Node], roles: Mapping[str, Role]) -> Role | None:
    return roles[given["role"].choice(roles)] if "role" in given else None


def read_limit(
    item: Node, roles: Mapping[str, Role], *, server: Server | None = None, role: Role | None = None
) -> Limit:
    """Return an unsaved limit of a server, of a role, or of the whole center. Only a server's may name a role."""
    given = item.fields([*keys_and_defaults.LIMIT, "role"] if server else keys_and_defaults.LIMIT)
    limit = Limit(server=server, role=role or _read_role(given, roles))
    keys_and_defaults.fill_row(limit, keys_and_defaults.LIMIT, given)
    return limit


def export_rule(rule: Rule) -> Json:
    settings = rule.settings
    if _takes_bare_value(RULE_KINDS[rule.kind]):
        [settings] = settings.values()
    return _add_role_and_shorten(rule, keys_and_defaults.export_row(rule, keys_and_defaults.RULE)) | {
        rule.kind: settings
    }


def export_limit(limit: Limit) -> Json:
    exported = keys_and_defaults.export_row(limit, keys_and_defaults.LIMIT)
    if limit.calls:  # A number of calls is unclear without its period, even the default one.
        exported["per"] = limit.per
    return _add_role_and_shorten(limit, exported) if limit.server_id else exported


def _add_role_and_shorten(row: Rule | Limit, exported: Json) -> Json:
    """Add the row's role to its exported keys, and write a list of one tool as that tool's name."""
    if len(exported.get("tool", ())) == 1:
        exported["tool"] = exported["tool"][0]
    if row.role:
        exported["role"] = row.role.name
    return exported
