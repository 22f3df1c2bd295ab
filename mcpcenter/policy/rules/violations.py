"""How a value can fail a rule."""

from collections.abc import Callable
from enum import StrEnum, auto
from typing import Any, NamedTuple


class ViolationCode(StrEnum):
    ABSENT = auto()
    WRONG_TYPE = auto()
    OVERSIZED = auto()
    TWIN_KEY = auto()
    OUTSIDE = auto()
    NOT_A_URL = auto()
    WRONG_HOST = auto()
    NOT_LISTED = auto()
    LISTED = auto()
    NO_MATCH = auto()
    MATCH = auto()
    TOO_LOW = auto()
    TOO_HIGH = auto()
    SQL_UNREADABLE = auto()
    SQL_SEVERAL = auto()
    SQL_WRITES = auto()
    SQL_CLAUSE = auto()
    SQL_COMMENT = auto()
    SQL_QUOTE = auto()
    SQL_FUNCTION = auto()
    SQL_TABLE = auto()
    SQL_NO_LIMIT = auto()


class Violation(NamedTuple):
    code: ViolationCode
    detail: str = ""


RuleCheck = Callable[[Any], Violation | None]
