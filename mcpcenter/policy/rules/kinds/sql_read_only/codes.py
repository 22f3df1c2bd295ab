"""These are the ways in which SQL can fail the rule, each with its message."""

from mcpcenter.policy.translation import gettext_noop

UNPARSABLE = "sql_unreadable"
NOT_ONE_STATEMENT = "sql_several"
WRITES = "sql_writes"
FORBIDDEN_CLAUSE = "sql_clause"
AMBIGUOUS_COMMENT = "sql_comment"
AMBIGUOUS_QUOTE = "sql_quote"
UNKNOWN_FUNCTION = "sql_function"
UNLISTED_TABLE = "sql_table"
NO_ROW_LIMIT = "sql_no_limit"

MESSAGES = {
    UNPARSABLE: gettext_noop('"%(argument)s" must only read, and it cannot be parsed as %(detail)s SQL.'),
    NOT_ONE_STATEMENT: gettext_noop('"%(argument)s" must be exactly one statement.'),
    WRITES: gettext_noop('"%(argument)s" must only read, and this statement is a %(detail)s.'),
    FORBIDDEN_CLAUSE: gettext_noop('"%(argument)s" must only read, and may not use %(detail)s.'),
    AMBIGUOUS_COMMENT: gettext_noop(
        '"%(argument)s" holds a comment that a database may execute or end elsewhere. Remove it.'
    ),
    AMBIGUOUS_QUOTE: gettext_noop('"%(argument)s" holds a backslash before a quote. Double the quote instead.'),
    UNKNOWN_FUNCTION: gettext_noop('"%(argument)s" calls %(detail)s, which is not known to be harmless.'),
    UNLISTED_TABLE: gettext_noop('"%(argument)s" may only read these tables: %(detail)s.'),
    NO_ROW_LIMIT: gettext_noop('"%(argument)s" must limit its rows to %(detail)s or fewer.'),
}
