"""A module in `kinds/` describes its kind of rule with these two classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mcpcenter.policy.rules.violations import RuleCheck


@dataclass(frozen=True, slots=True)
class Setting:
    """A setting is a key in the policy file and the API, and a field in the console's form.

    Kinds that have a setting of the same name share one form field, so they must share the `Setting` too.
    """

    value_type: Any  # One of list[str], str, int and float.
    label: str
    help_text: str = ""
    required: bool = True
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleKind:
    """This holds all that the center knows about one kind of rule. Mark its texts with `gettext_noop`."""

    name: str  # Stored with each rule, and the rule's key in the policy file. At most 16 characters.
    label: str
    settings: Mapping[str, Setting]
    # Takes the settings as keywords, and raises ValueError if they make no sense.
    build_check: Callable[..., RuleCheck]
    # The message for each violation code of its own. A message may use `%(argument)s` and `%(detail)s`.
    messages: Mapping[str, str]
    only_text: bool = True  # Any value but a string then fails without reaching the check.
    only_numbers: bool = False  # The console then reads a value that is tried out as a number.
    is_slow: bool = False  # The check then runs in a thread, so that it cannot stall other calls.
    position: int = 100  # Its place wherever the kinds are listed.
