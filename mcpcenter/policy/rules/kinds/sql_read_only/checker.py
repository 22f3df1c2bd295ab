"""This module checks that SQL only reads. It refuses whatever the parser and the database could read differently."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.tokenizer_core import Token, TokenType

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.kinds.sql_read_only import codes
from mcpcenter.policy.rules.kinds.sql_read_only.vocabulary import (
    HARMLESS_FUNCTIONS,
    SYNTAX_WORDS,
    TSQL_LOCKS,
    TSQL_STATEMENTS,
)
from mcpcenter.policy.rules.violations import Violation

# sqlglot would log the text of each statement that it does not understand.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

# Only comments that every database ends in the same place, and that none executes, count as blank.
BLOCK_COMMENT = r"/\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/"
BLANKS = re.compile(rf"(?:[ \t\r\n]++|{BLOCK_COMMENT}|--[^\r\n\0]*+(?:\r?\n|\Z))*+", re.DOTALL)
MYSQL_BLANKS = re.compile(
    rf"(?:[ \t\r\n]++|{BLOCK_COMMENT}|(?:--(?=[ \t\r\n]|\Z)|#)[^\r\n\0]*+(?:\r?\n|\Z))*+", re.DOTALL
)
NAME = r'(?:\w+|`\w+`|"\w+")'
SHOW = re.compile(r"show\s+(?:[\w\s.,=@`]|'[\w%. -]*')+;?\s*", re.IGNORECASE)
DESCRIBE = re.compile(rf"(?:describe|desc|explain)\s+({NAME}(?:\.{NAME})?)\s*;?\s*", re.IGNORECASE)
EXPLAIN = re.compile(
    r"(?:describe|desc|explain)\b\s*(?P<options>\((?!\s*select\b)[\w\s,]*\)\s*"
    r"|(?:(?:analy[sz]e|verbose|extended|query\s+plan|plan\s+for|format\s*=\s*\w+)\s+)*)",
    re.IGNORECASE,
)
WRITE_STATEMENTS = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
FORBIDDEN_CLAUSES: dict[type, str] = {
    exp.Into: "INTO",
    exp.Lock: "FOR UPDATE / SHARE",
    exp.NextValueFor: "NEXT VALUE FOR",
    exp.PropertyEQ: ":=",
}
QUOTED_TOKENS = (TokenType.IDENTIFIER, TokenType.STRING, TokenType.NATIONAL_STRING)


@dataclass(frozen=True, slots=True)
class ReadOnlyChecker:
    """A checker tests statements against the settings of one `sql_read_only` rule."""

    dialect: str
    functions: frozenset[str]
    tables: Patterns
    max_rows: int | None

    def check(self, sql: str) -> Violation | None:
        """Return the first violation, or None if the statement passes."""
        try:
            return next(self._find_violations(sql), None)
        except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
            return Violation(codes.UNPARSABLE, self.dialect)  # Odd input makes the parser fail in many ways.

    def _find_violations(self, sql: str) -> Iterator[Violation]:
        """Yield violations lazily. Only the first is read, so each step may assume that the earlier ones passed."""
        if re.search(r"""\\['"]""", sql):  # Where such a string ends depends on the server's settings.
            yield Violation(codes.AMBIGUOUS_QUOTE)
        blanks = MYSQL_BLANKS if self.dialect == "mysql" else BLANKS
        if leading := blanks.match(sql):
            sql = sql[leading.end() :]
        explain = None
        if self.dialect != "tsql":  # SQL Server would take these words for a procedure, and run what follows.
            if SHOW.fullmatch(sql):
                return
            if describe := DESCRIBE.fullmatch(sql):
                yield from self._check_table_name(re.sub(r'[`"]', "", describe[1]))
                return
            if explain := EXPLAIN.match(sql):
                sql = sql[explain.end() :]
        dialect = Dialect.get_or_raise(self.dialect)
        tokens = dialect.tokenize(sql)
        if not all(map(blanks.fullmatch, _list_gaps(sql, tokens))):
            yield Violation(codes.AMBIGUOUS_COMMENT)
        parsed = dialect.parser().parse(tokens, sql)
        statements = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
        if len(statements) != 1:
            yield Violation(codes.NOT_ONE_STATEMENT)
        tree = normalize_identifiers(statements[0], dialect)
        is_only_planned = explain is not None and "analy" not in explain["options"].lower()
        yield from self._check_side_effects(tree, tokens, is_only_planned)
        yield from self._check_function_calls(tree, tokens)
        yield from self._check_tables(tree, tokens)
        if self.max_rows is not None and not explain and not _has_row_limit(tree, self.max_rows):
            yield Violation(codes.NO_ROW_LIMIT, str(self.max_rows))

    def _check_side_effects(self, tree: exp.Expr, tokens: list[Token], is_only_planned: bool) -> Iterator[Violation]:
        """Find writes, locks and assignments. A write passes if EXPLAIN only plans it."""
        is_write = isinstance(tree, WRITE_STATEMENTS)
        if not isinstance(tree, exp.Query | exp.Values) and not (is_only_planned and is_write):
            statement = tree.key if is_write else tokens[0].text[:20]
            yield Violation(codes.WRITES, statement.upper())
        for node in tree.walk():
            if node is not tree and isinstance(node, (*WRITE_STATEMENTS, exp.Command, exp.Create, exp.Drop)):
                yield Violation(codes.WRITES, node.key.upper())
            if isinstance(node, exp.CTE) and not isinstance(node.this, exp.Query | exp.Values):
                yield Violation(codes.WRITES, node.this.key.upper())
            if clause := FORBIDDEN_CLAUSES.get(type(node)):
                yield Violation(codes.FORBIDDEN_CLAUSE, clause)
        for token in tokens:
            word = token.text.lower()
            if word == "nextval" and token.token_type is not TokenType.STRING and word not in self.functions:
                yield Violation(codes.UNKNOWN_FUNCTION, word)
            is_tsql_keyword = self.dialect == "tsql" and token.token_type not in QUOTED_TOKENS
            if is_tsql_keyword and (word in TSQL_STATEMENTS or word in TSQL_LOCKS):
                yield Violation(codes.FORBIDDEN_CLAUSE, word.upper())

    def _check_function_calls(self, tree: exp.Expr, tokens: list[Token]) -> Iterator[Violation]:
        """Find calls by their names as written, because the parser maps many spellings onto one function."""
        alias_offsets = _find_alias_offsets(tree)
        for index, (token, following) in enumerate(pairwise(tokens)):
            if following.token_type is not TokenType.L_PAREN or token.start in alias_offsets:
                continue
            name = token.text.lower()
            is_quoted = token.token_type in QUOTED_TOKENS
            if index > 1 and tokens[index - 1].token_type is TokenType.DOT:
                name = f"{tokens[index - 2].text.lower()}.{name}".removeprefix("pg_catalog.")
            elif not is_quoted and (not re.search(r"\w", name) or name.split()[-1] in SYNTAX_WORDS):
                continue
            if name not in self.functions and (is_quoted or name not in HARMLESS_FUNCTIONS):
                yield Violation(codes.UNKNOWN_FUNCTION, name[:60])

    def _check_tables(self, tree: exp.Expr, tokens: list[Token]) -> Iterator[Violation]:
        """Find reads of tables that the rule does not list, if it lists any."""
        if not self.tables:
            return
        # `TABLE t` and SQLite's `IN t` read a table without naming it where the parser looks for one.
        if any(token.token_type is TokenType.TABLE for token in tokens):
            yield Violation(codes.FORBIDDEN_CLAUSE, "TABLE")
        for membership in tree.find_all(exp.In):
            if field := membership.args.get("field"):
                yield from self._check_table_name(field.sql())
        for table in tree.find_all(exp.Table):
            if not isinstance(table.this, exp.Func) and not _is_cte_reference(table):
                yield from self._check_table_name(".".join(part.name for part in table.parts))

    def _check_table_name(self, table: str) -> Iterator[Violation]:
        if self.tables and table.lower() not in self.tables:
            yield Violation(codes.UNLISTED_TABLE, ", ".join(self.tables.texts))


def _list_gaps(sql: str, tokens: list[Token]) -> list[str]:
    """Return the texts before, between and after the tokens, which the parser skips."""
    starts = [0, *(token.end + 1 for token in tokens)]
    ends = [*(token.start for token in tokens), len(sql)]
    return [sql[start:end] for start, end in zip(starts, ends, strict=True)]


def _find_alias_offsets(tree: exp.Expr) -> set[int | None]:
    """Return where the names of aliases and tables start. A list of columns after one is not a function call."""
    names = [alias.this for alias in tree.find_all(exp.TableAlias) if alias.this]
    names += [schema.this.this for schema in tree.find_all(exp.Schema) if isinstance(schema.this, exp.Table)]
    return {name.meta.get("start") for name in names}


def _is_cte_reference(table: exp.Table) -> bool:
    """Return whether the name is a WITH query that is in scope. Outside that scope, it is the real table."""
    if table.db:
        return False
    inner: exp.Expr = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            in_scope = outer.expressions if outer.args.get("recursive") else outer.expressions[: inner.index]
        else:
            with_clause = outer.args.get("with_")
            in_scope = with_clause.expressions if with_clause and with_clause is not inner else []
        if any(query.alias == table.name for query in in_scope):
            return True
        inner = outer
    return False


def _has_row_limit(tree: exp.Expr, max_rows: int) -> bool:
    """Return whether the outermost query limits its rows to a literal number of at most `max_rows`."""
    limit = tree.args.get("limit")
    if limit is None:
        return False
    options = limit.args.get("limit_options")
    if options and (options.args.get("percent") or options.args.get("with_ties")):
        return False
    count = limit.args.get("count") or limit.args.get("expression")
    return isinstance(count, exp.Literal) and count.is_int and 0 <= int(count.this) <= max_rows
