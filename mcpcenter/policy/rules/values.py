"""Checks against lists, expressions and bounds."""

import re
from typing import Any

from mcpcenter.policy.patterns import Patterns, compile_re2
from mcpcenter.policy.rules.violations import RuleCheck, Violation, ViolationCode

REF_PREFIX = re.compile(r"^\+?(?:(?:refs/)?heads/)?")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _has_literal(values: list[str], value: Any) -> bool | None:
    """For what is not text. None when the list is not of that type."""
    if isinstance(value, bool) and set(values) <= {"true", "false"}:
        return str(value).lower() in values
    if _is_number(value) and all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in values):
        return any(value == (float(text) if "." in text else int(text)) for text in values)
    return None


def one_of(values: list[str]) -> RuleCheck:
    patterns, miss = Patterns(values), Violation(ViolationCode.NOT_LISTED, ", ".join(values))

    def check(value: Any) -> Violation | None:
        found = value in patterns if isinstance(value, str) else _has_literal(values, value)
        return Violation(ViolationCode.WRONG_TYPE) if found is None else None if found else miss

    return check


def _as_branch(text: str) -> str:
    return REF_PREFIX.sub("", text.strip().casefold())


def none_of(values: list[str]) -> RuleCheck:
    patterns, miss = Patterns(map(_as_branch, values)), Violation(ViolationCode.LISTED, ", ".join(values))

    def check(value: Any) -> Violation | None:
        if isinstance(value, str):  # `HEAD:main` pushes to main as well.
            found: bool | None = any(_as_branch(name) in patterns for name in {value, value.rpartition(":")[2]})
        else:
            found = _has_literal(values, value)
        return Violation(ViolationCode.WRONG_TYPE) if found is None else miss if found else None

    return check


def matching(pattern: str) -> RuleCheck:
    expression = compile_re2(pattern)
    return lambda text: None if expression.fullmatch(text.encode()) else Violation(ViolationCode.NO_MATCH, pattern)


def not_matching(pattern: str) -> RuleCheck:
    expression = compile_re2(f"(?s){pattern}")
    return lambda text: Violation(ViolationCode.MATCH, pattern) if expression.search(text.encode()) else None


def between(min: float | None = None, max: float | None = None) -> RuleCheck:  # noqa: A002  The policy file's keys.
    if (min is None and max is None) or (min is not None and max is not None and min > max):
        raise ValueError("min, max")

    def check(value: Any) -> Violation | None:
        if not _is_number(value):
            return Violation(ViolationCode.WRONG_TYPE)
        if min is not None and value < min:
            return Violation(ViolationCode.TOO_LOW, f"{min:.15g}")
        return Violation(ViolationCode.TOO_HIGH, f"{max:.15g}") if max is not None and value > max else None

    return check
