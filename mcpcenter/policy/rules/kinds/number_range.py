"""A `range` rule passes a number from its `min` to its `max`."""

from typing import Any

from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import WRONG_TYPE, RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop
from mcpcenter.policy.types import is_json_number

TOO_LOW = "too_low"
TOO_HIGH = "too_high"


def _build_check(min: float | None = None, max: float | None = None) -> RuleCheck:  # noqa: A002  The settings' names.
    has_no_bounds = min is None and max is None
    is_empty = min is not None and max is not None and min > max
    if has_no_bounds or is_empty:
        raise ValueError("min, max")

    def check(value: Any) -> Violation | None:
        if not is_json_number(value):
            return Violation(WRONG_TYPE)
        if min is not None and value < min:
            return Violation(TOO_LOW, f"{min:.15g}")
        if max is not None and value > max:
            return Violation(TOO_HIGH, f"{max:.15g}")
        return None

    return check


KIND = RuleKind(
    name="range",
    label=gettext_noop("A number in a range"),
    settings={
        "min": Setting(float, gettext_noop("At least"), required=False),
        "max": Setting(float, gettext_noop("At most"), required=False),
    },
    build_check=_build_check,
    messages={
        TOO_LOW: gettext_noop('"%(argument)s" must be at least %(detail)s.'),
        TOO_HIGH: gettext_noop('"%(argument)s" must be at most %(detail)s.'),
    },
    only_text=False,
    only_numbers=True,
    position=80,
)
