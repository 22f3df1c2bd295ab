"""Checks against lists, expressions and bounds."""

import re
from typing import Any

from mcpcenter.policy.patterns import Patterns, linear_expression
from mcpcenter.policy.rules.faults import Check, Fault, Miss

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


def one_of(values: list[str]) -> Check:
    patterns, miss = Patterns(values), Miss(Fault.NOT_LISTED, ", ".join(values))

    def check(value: Any) -> Miss | None:
        found = value in patterns if isinstance(value, str) else _has_literal(values, value)
        return Miss(Fault.WRONG_TYPE) if found is None else None if found else miss

    return check


def _as_branch(text: str) -> str:
    return REF_PREFIX.sub("", text.strip().casefold())


def none_of(values: list[str]) -> Check:
    patterns, miss = Patterns(map(_as_branch, values)), Miss(Fault.LISTED, ", ".join(values))

    def check(value: Any) -> Miss | None:
        if isinstance(value, str):  # `HEAD:main` pushes to main as well.
            found: bool | None = any(_as_branch(name) in patterns for name in {value, value.rpartition(":")[2]})
        else:
            found = _has_literal(values, value)
        return Miss(Fault.WRONG_TYPE) if found is None else miss if found else None

    return check


def matching(pattern: str) -> Check:
    expression = linear_expression(pattern)
    return lambda text: None if expression.fullmatch(text.encode()) else Miss(Fault.NO_MATCH, pattern)


def not_matching(pattern: str) -> Check:
    expression = linear_expression(f"(?s){pattern}")
    return lambda text: Miss(Fault.MATCH, pattern) if expression.search(text.encode()) else None


def between(min: float | None = None, max: float | None = None) -> Check:  # noqa: A002  The policy file's keys.
    if (min is None and max is None) or (min is not None and max is not None and min > max):
        raise ValueError("min, max")

    def check(value: Any) -> Miss | None:
        if not _is_number(value):
            return Miss(Fault.WRONG_TYPE)
        if min is not None and value < min:
            return Miss(Fault.TOO_LOW, f"{min:.15g}")
        return Miss(Fault.TOO_HIGH, f"{max:.15g}") if max is not None and value > max else None

    return check
