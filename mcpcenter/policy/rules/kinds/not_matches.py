"""A `not_matches` rule passes text in which its regular expression matches nowhere."""

from mcpcenter.policy.patterns import compile_re2
from mcpcenter.policy.rules.kinds.matches import PATTERN_SETTING
from mcpcenter.policy.rules.rule_kind import RuleKind
from mcpcenter.policy.rules.violations import RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop

MATCH = "match"


def _build_check(pattern: str) -> RuleCheck:
    expression = compile_re2(f"(?s){pattern}")  # Otherwise a line break would hide text from `.`.

    def check(text: str) -> Violation | None:
        return Violation(MATCH, pattern) if expression.search(text.encode()) else None

    return check


KIND = RuleKind(
    name="not_matches",
    label=gettext_noop("Matches an expression nowhere"),
    settings={"pattern": PATTERN_SETTING},
    build_check=_build_check,
    messages={MATCH: gettext_noop('"%(argument)s" must not match %(detail)s.')},
    position=70,
)
