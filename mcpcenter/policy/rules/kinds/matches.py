"""A `matches` rule passes text that its regular expression matches as a whole."""

from mcpcenter.policy.patterns import compile_re2
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop

NO_MATCH = "no_match"

PATTERN_SETTING = Setting(str, gettext_noop("Expression"), gettext_noop("In RE2 syntax."))


def _build_check(pattern: str) -> RuleCheck:
    expression = compile_re2(pattern)

    def check(text: str) -> Violation | None:
        return None if expression.fullmatch(text.encode()) else Violation(NO_MATCH, pattern)

    return check


KIND = RuleKind(
    name="matches",
    label=gettext_noop("Matches an expression as a whole"),
    settings={"pattern": PATTERN_SETTING},
    build_check=_build_check,
    messages={NO_MATCH: gettext_noop('"%(argument)s" must match %(detail)s as a whole.')},
    position=60,
)
