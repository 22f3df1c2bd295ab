"""This is the one table of rule kinds. The model, the console's form, the policy file and the API all read it."""

import pkgutil
from functools import lru_cache
from importlib import import_module
from typing import Any

import msgspec

from mcpcenter.policy.rules import kinds
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import COMMON_MESSAGES, OVERSIZED, WRONG_TYPE, RuleCheck, Violation

MAX_VALUE_LENGTH = 32 << 10


def discover_kinds() -> dict[str, RuleKind]:
    """Import every module in `kinds/`, and return the `KIND` of each by its name."""
    modules = pkgutil.iter_modules(kinds.__path__, f"{kinds.__name__}.")
    found: list[RuleKind] = [import_module(module.name).KIND for module in modules]
    return {kind.name: kind for kind in sorted(found, key=lambda kind: kind.position)}


RULE_KINDS = discover_kinds()


def collect_settings() -> dict[str, Setting]:
    """Return the settings of all kinds by name."""
    return {name: setting for kind in RULE_KINDS.values() for name, setting in kind.settings.items()}


def get_violation_message(code: str) -> str:
    """Return the untranslated message for a violation code."""
    for kind in RULE_KINDS.values():
        if code in kind.messages:
            return kind.messages[code]
    return COMMON_MESSAGES[code]


def build_check(kind_name: str, settings: Any) -> RuleCheck:
    """Return the function that checks a value. Raise ValueError, saying what is wrong, if the settings do not fit."""
    return _build_cached_check(kind_name, msgspec.json.encode(settings))


@lru_cache(maxsize=4096)
def _build_cached_check(kind_name: str, encoded_settings: bytes) -> RuleCheck:
    """Build each check only once. Successive snapshots then share it, along with any results that it caches."""
    kind = RULE_KINDS[kind_name]
    check_value = kind.build_check(**_parse_settings(kind, encoded_settings))

    def check(value: Any) -> Violation | None:
        if isinstance(value, str):
            return Violation(OVERSIZED) if len(value) > MAX_VALUE_LENGTH else check_value(value)
        return Violation(WRONG_TYPE) if kind.only_text else check_value(value)

    return check


def _parse_settings(kind: RuleKind, encoded_settings: bytes) -> dict[str, Any]:
    """Return the settings in their declared types. Raise ValueError for one that is unknown, missing or empty."""
    values = msgspec.json.decode(encoded_settings, type=dict[str, Any])
    for name in {**values, **kind.settings}:  # The given ones first, so that a misspelt name is what is reported.
        setting = kind.settings.get(name)
        if setting is None:
            raise ValueError(f"{name}: {', '.join(kind.settings)}")
        if name not in values and not setting.required:
            continue
        if setting.choices and values.get(name) not in setting.choices:
            raise ValueError(f"{name}: {', '.join(setting.choices)}")
        value = msgspec.convert(values.get(name), setting.value_type)
        if value in ("", []) or (isinstance(value, list) and "" in value):
            raise ValueError(name)
        values[name] = value
    return values
