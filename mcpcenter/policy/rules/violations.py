"""A violation says why a value fails a rule. This module has the violations that any kind of rule can report."""

from collections.abc import Callable
from typing import Any, NamedTuple

from mcpcenter.policy.translation import gettext_noop

ABSENT = "absent"
WRONG_TYPE = "wrong_type"
OVERSIZED = "oversized"
CASE_VARIANT_KEY = "twin_key"

COMMON_MESSAGES = {
    ABSENT: gettext_noop('"%(argument)s" must be given.'),
    WRONG_TYPE: gettext_noop('"%(argument)s" is not of the type that its rule checks.'),
    OVERSIZED: gettext_noop('"%(argument)s" is too large for its rule to check.'),
    CASE_VARIANT_KEY: gettext_noop('The key "%(detail)s" must be given in that spelling alone.'),
}


class Violation(NamedTuple):
    """A violation has a code, which the audit log stores, and the detail that the code's message shows."""

    code: str
    detail: str = ""


RuleCheck = Callable[[Any], Violation | None]
