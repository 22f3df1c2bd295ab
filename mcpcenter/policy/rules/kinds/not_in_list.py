"""A `not_in` rule passes a value that is none of those that it lists, in any case or spelling of a git branch."""

import re
from typing import Any

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.kinds.in_list import VALUES_SETTING, is_literal_listed
from mcpcenter.policy.rules.rule_kind import RuleKind
from mcpcenter.policy.rules.violations import WRONG_TYPE, RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop

LISTED = "listed"

REF_PREFIX = re.compile(r"^\+?(?:(?:refs/)?heads/)?")


def _normalize_branch(text: str) -> str:
    return REF_PREFIX.sub("", text.strip().casefold())


def _is_text_listed(text: str, patterns: Patterns) -> bool:
    destination = text.rpartition(":")[2]  # `HEAD:main` pushes to main as well.
    return any(_normalize_branch(name) in patterns for name in {text, destination})


def _build_check(values: list[str]) -> RuleCheck:
    patterns = Patterns(map(_normalize_branch, values))
    listed = Violation(LISTED, ", ".join(values))

    def check(value: Any) -> Violation | None:
        is_listed = _is_text_listed(value, patterns) if isinstance(value, str) else is_literal_listed(value, values)
        if is_listed is None:
            return Violation(WRONG_TYPE)
        return listed if is_listed else None

    return check


KIND = RuleKind(
    name="not_in",
    label=gettext_noop("None of these values"),
    settings={"values": VALUES_SETTING},
    build_check=_build_check,
    messages={LISTED: gettext_noop('"%(argument)s" must be none of: %(detail)s.')},
    only_text=False,
    position=50,
)
