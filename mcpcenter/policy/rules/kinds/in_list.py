"""An `in` rule passes a value that is one of those that it lists."""

import re
from typing import Any

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import WRONG_TYPE, RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop
from mcpcenter.policy.types import is_json_number

NOT_LISTED = "not_listed"

VALUES_SETTING = Setting(list[str], gettext_noop("Values"), gettext_noop("* stands for any text."))


def is_literal_listed(value: Any, values: list[str]) -> bool | None:
    """Return whether a boolean or a number is listed, or None if the list does not hold values of that type."""
    if isinstance(value, bool) and set(values) <= {"true", "false"}:
        return str(value).lower() in values
    if is_json_number(value) and all(re.fullmatch(r"-?\d+(\.\d+)?", text) for text in values):
        return any(value == (float(text) if "." in text else int(text)) for text in values)
    return None


def _build_check(values: list[str]) -> RuleCheck:
    patterns = Patterns(values)
    not_listed = Violation(NOT_LISTED, ", ".join(values))

    def check(value: Any) -> Violation | None:
        is_listed = value in patterns if isinstance(value, str) else is_literal_listed(value, values)
        if is_listed is None:
            return Violation(WRONG_TYPE)
        return None if is_listed else not_listed

    return check


KIND = RuleKind(
    name="in",
    label=gettext_noop("One of these values"),
    settings={"values": VALUES_SETTING},
    build_check=_build_check,
    messages={NOT_LISTED: gettext_noop('"%(argument)s" must be one of: %(detail)s.')},
    only_text=False,
    position=40,
)
