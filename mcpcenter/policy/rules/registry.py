"""The kinds of rule. The policy file, the API and the console's form all come from this table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import msgspec

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules import paths, urls, values
from mcpcenter.policy.rules.sql_words import DIALECTS
from mcpcenter.policy.rules.violations import RuleCheck, Violation, ViolationCode

MAX_VALUE_LENGTH = 32 << 10


@dataclass(frozen=True, slots=True)
class Setting:
    form: Any  # list[str], str, int or float
    required: bool = True
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class RuleKind:
    make: Callable[..., RuleCheck]
    settings: Mapping[str, Setting]
    only_text: bool = True
    is_slow: bool = False


def _read_only(
    dialect: str,
    functions: list[str] = [],  # noqa: B006
    tables: list[str] = [],  # noqa: B006
    max_rows: int | None = None,
) -> RuleCheck:
    @lru_cache(maxsize=256)
    def check(sql: str) -> Violation | None:
        from mcpcenter.policy.rules.sql import ReadOnly  # Slow to import, and most commands never need it.

        allowed = Patterns(table.lower() for table in tables)
        return ReadOnly(dialect, frozenset(name.lower() for name in functions), allowed, max_rows).check(sql)

    return check


TEXTS = Setting(list[str])
RULE_KINDS = {
    "path_within": RuleKind(paths.within, {"folders": TEXTS}),
    "sql_read_only": RuleKind(
        _read_only,
        {
            "dialect": Setting(str, choices=DIALECTS),
            "functions": Setting(list[str], required=False),
            "tables": Setting(list[str], required=False),
            "max_rows": Setting(int, required=False),
        },
        is_slow=True,
    ),
    "url_hosts": RuleKind(urls.on_hosts, {"hosts": TEXTS}),
    "in": RuleKind(values.one_of, {"values": TEXTS}, only_text=False),
    "not_in": RuleKind(values.none_of, {"values": TEXTS}, only_text=False),
    "matches": RuleKind(values.matching, {"pattern": Setting(str)}),
    "not_matches": RuleKind(values.not_matching, {"pattern": Setting(str)}),
    "range": RuleKind(values.between, {"min": Setting(float, False), "max": Setting(float, False)}, only_text=False),
}


def build_check(kind_name: str, settings: Any) -> RuleCheck:
    """Raises ValueError, with what is wrong, for settings that do not fit the kind."""
    return _made(kind_name, msgspec.json.encode(settings))


@lru_cache(maxsize=4096)
def _made(kind_name: str, settings: bytes) -> RuleCheck:
    kind = RULE_KINDS[kind_name]
    given = msgspec.json.decode(settings, type=dict[str, Any])
    for name in given.keys() | kind.settings.keys():
        setting = kind.settings.get(name)
        if setting is None or (setting.choices and given.get(name) not in setting.choices):
            raise ValueError(f"{name}: {', '.join(setting.choices if setting else kind.settings)}")
        if name in given or setting.required:
            given[name] = msgspec.convert(given.get(name), setting.form)
            if given[name] in ("", []) or (isinstance(given[name], list) and "" in given[name]):
                raise ValueError(name)
    inner = kind.make(**given)

    def check(value: Any) -> Violation | None:
        if isinstance(value, str):
            return Violation(ViolationCode.OVERSIZED) if len(value) > MAX_VALUE_LENGTH else inner(value)
        return Violation(ViolationCode.WRONG_TYPE) if kind.only_text else inner(value)

    return check
