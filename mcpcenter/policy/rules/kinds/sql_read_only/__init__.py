"""A `sql_read_only` rule passes one SQL statement that only reads."""

from functools import lru_cache

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.kinds.sql_read_only.codes import MESSAGES
from mcpcenter.policy.rules.kinds.sql_read_only.vocabulary import DIALECTS
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop


def _build_check(
    dialect: str, functions: list[str] | None = None, tables: list[str] | None = None, max_rows: int | None = None
) -> RuleCheck:
    allowed_functions = frozenset(name.lower() for name in functions or ())
    allowed_tables = Patterns(table.lower() for table in tables or ())

    @lru_cache(maxsize=256)
    def check(sql: str) -> Violation | None:
        # The SQL parser is slow to import, and most commands never need it.
        from mcpcenter.policy.rules.kinds.sql_read_only.checker import ReadOnlyChecker

        return ReadOnlyChecker(dialect, allowed_functions, allowed_tables, max_rows).check(sql)

    return check


KIND = RuleKind(
    name="sql_read_only",
    label=gettext_noop("SQL that only reads"),
    settings={
        "dialect": Setting(str, gettext_noop("Dialect"), gettext_noop("tsql is SQL Server."), choices=DIALECTS),
        "functions": Setting(
            list[str],
            gettext_noop("More functions to allow"),
            gettext_noop("The usual harmless ones are allowed already."),
            required=False,
        ),
        "tables": Setting(
            list[str],
            gettext_noop("Only these tables"),
            gettext_noop("Leave empty for all; * stands for any text."),
            required=False,
        ),
        "max_rows": Setting(
            int,
            gettext_noop("Required row limit"),
            gettext_noop("Each query must then limit its rows to this many or fewer."),
            required=False,
        ),
    },
    build_check=_build_check,
    messages=MESSAGES,
    is_slow=True,
    position=20,
)
