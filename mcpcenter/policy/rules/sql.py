"""Whether SQL only reads. What the parser and the database could read differently is refused."""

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
from mcpcenter.policy.rules.sql_words import HARMLESS_FUNCTIONS, SYNTAX, TSQL_LOCKS, TSQL_STATEMENTS
from mcpcenter.policy.rules.violations import Violation, ViolationCode

# sqlglot would log the text of each statement that it does not understand.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

# Comments that every database ends in the same place, and none executes.
BLOCK_COMMENT = r"/\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/"
BLANKS = {
    False: re.compile(rf"(?:[ \t\r\n]++|{BLOCK_COMMENT}|--[^\r\n\0]*+(?:\r?\n|\Z))*+", re.DOTALL),
    True: re.compile(rf"(?:[ \t\r\n]++|{BLOCK_COMMENT}|(?:--(?=[ \t\r\n]|\Z)|#)[^\r\n\0]*+(?:\r?\n|\Z))*+", re.DOTALL),
}
NAME = r'(?:\w+|`\w+`|"\w+")'
SHOW = re.compile(r"show\s+(?:[\w\s.,=@`]|'[\w%. -]*')+;?\s*", re.IGNORECASE)
DESCRIBE = re.compile(rf"(?:describe|desc|explain)\s+({NAME}(?:\.{NAME})?)\s*;?\s*", re.IGNORECASE)
EXPLAIN = re.compile(
    r"(?:describe|desc|explain)\b\s*(?P<options>\((?!\s*select\b)[\w\s,]*\)\s*"
    r"|(?:(?:analy[sz]e|verbose|extended|query\s+plan|plan\s+for|format\s*=\s*\w+)\s+)*)",
    re.IGNORECASE,
)
WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
CLAUSES: dict[type, str] = {
    exp.Into: "INTO",
    exp.Lock: "FOR UPDATE / SHARE",
    exp.NextValueFor: "NEXT VALUE FOR",
    exp.PropertyEQ: ":=",
}
QUOTED = (TokenType.IDENTIFIER, TokenType.STRING, TokenType.NATIONAL_STRING)


@dataclass(frozen=True, slots=True)
class ReadOnly:
    dialect: str
    functions: frozenset[str]
    tables: Patterns
    max_rows: int | None

    def check(self, sql: str) -> Violation | None:
        try:
            return next(self._misses(sql), None)
        except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
            return Violation(ViolationCode.SQL_UNREADABLE, self.dialect)  # Odd input trips the parser in many ways.

    def _misses(self, sql: str) -> Iterator[Violation]:
        if re.search(r"""\\['"]""", sql):  # Where such a string ends depends on the server's settings.
            yield Violation(ViolationCode.SQL_QUOTE)
        blanks = BLANKS[self.dialect == "mysql"]
        sql = sql[opening.end() :] if (opening := blanks.match(sql)) else sql
        explained = None
        if self.dialect != "tsql":  # It would take these words for a procedure, and run what follows.
            if SHOW.fullmatch(sql):
                return
            if described := DESCRIBE.fullmatch(sql):
                yield from self._unlisted(re.sub(r'[`"]', "", described[1]))
                return
            explained = EXPLAIN.match(sql)
            sql = sql[explained.end() :] if explained else sql
        dialect = Dialect.get_or_raise(self.dialect)
        tokens = dialect.tokenize(sql)
        edges = [0, *(edge for token in tokens for edge in (token.start, token.end + 1)), len(sql)]
        if not all(blanks.fullmatch(sql[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)):
            yield Violation(ViolationCode.SQL_COMMENT)
        statements = [
            tree for tree in dialect.parser().parse(tokens, sql) if tree and not isinstance(tree, exp.Semicolon)
        ]
        if len(statements) != 1:
            yield Violation(ViolationCode.SQL_SEVERAL)
        tree = normalize_identifiers(statements[0], dialect)
        is_only_planned = explained is not None and "analy" not in explained["options"].lower()
        yield from self._effects(tree, tokens, is_only_planned)
        yield from self._calls(tree, tokens)
        yield from self._tables(tree, tokens)
        if self.max_rows is not None and not explained and not _is_limited(tree, self.max_rows):
            yield Violation(ViolationCode.SQL_NO_LIMIT, str(self.max_rows))

    def _effects(self, tree: exp.Expr, tokens: list[Token], is_only_planned: bool) -> Iterator[Violation]:
        if not isinstance(tree, exp.Query | exp.Values) and not (is_only_planned and isinstance(tree, WRITES)):
            yield Violation(
                ViolationCode.SQL_WRITES, (tree.key if isinstance(tree, WRITES) else tokens[0].text[:20]).upper()
            )
        for node in tree.walk():
            if node is not tree and isinstance(node, (*WRITES, exp.Command, exp.Create, exp.Drop)):
                yield Violation(ViolationCode.SQL_WRITES, node.key.upper())
            if isinstance(node, exp.CTE) and not isinstance(node.this, exp.Query | exp.Values):
                yield Violation(ViolationCode.SQL_WRITES, node.this.key.upper())
            if clause := CLAUSES.get(type(node)):
                yield Violation(ViolationCode.SQL_CLAUSE, clause)
        for token in tokens:
            word = token.text.lower()
            if word == "nextval" and token.token_type is not TokenType.STRING and word not in self.functions:
                yield Violation(ViolationCode.SQL_FUNCTION, word)
            if self.dialect == "tsql" and token.token_type not in QUOTED and word in TSQL_STATEMENTS | TSQL_LOCKS:
                yield Violation(ViolationCode.SQL_CLAUSE, word.upper())

    def _calls(self, tree: exp.Expr, tokens: list[Token]) -> Iterator[Violation]:
        """By the names as written, since the parser maps many spellings onto one function."""
        aliases = {alias.this.meta.get("start") for alias in tree.find_all(exp.TableAlias) if alias.this}
        aliases |= {
            schema.this.this.meta.get("start")
            for schema in tree.find_all(exp.Schema)
            if isinstance(schema.this, exp.Table)
        }
        for index, (token, following) in enumerate(pairwise(tokens)):
            if following.token_type is not TokenType.L_PAREN or token.start in aliases:
                continue
            name, is_quoted = token.text.lower(), token.token_type in QUOTED
            if index > 1 and tokens[index - 1].token_type is TokenType.DOT:
                name = f"{tokens[index - 2].text.lower()}.{name}".removeprefix("pg_catalog.")
            elif not is_quoted and (not re.search(r"\w", name) or name.split()[-1] in SYNTAX):
                continue
            if name not in self.functions and (is_quoted or name not in HARMLESS_FUNCTIONS):
                yield Violation(ViolationCode.SQL_FUNCTION, name[:60])

    def _tables(self, tree: exp.Expr, tokens: list[Token]) -> Iterator[Violation]:
        if not self.tables:
            return
        # `TABLE t` and SQLite's `IN t` read a table without naming it where the parser looks for one.
        if any(token.token_type is TokenType.TABLE for token in tokens):
            yield Violation(ViolationCode.SQL_CLAUSE, "TABLE")
        for membership in tree.find_all(exp.In):
            if field := membership.args.get("field"):
                yield from self._unlisted(field.sql())
        for table in tree.find_all(exp.Table):
            if not isinstance(table.this, exp.Func) and not _is_common_table(table):
                yield from self._unlisted(".".join(part.name for part in table.parts))

    def _unlisted(self, table: str) -> Iterator[Violation]:
        if self.tables and table.lower() not in self.tables:
            yield Violation(ViolationCode.SQL_TABLE, ", ".join(self.tables.texts))


def _is_common_table(table: exp.Table) -> bool:
    """Whether it names a WITH query that is in scope. Outside its scope, the same name is the real table."""
    inner: exp.Expr = table
    while (outer := inner.parent) and not table.db:
        if isinstance(outer, exp.With):
            in_scope = outer.expressions if outer.args.get("recursive") else outer.expressions[: inner.index]
        else:
            own = outer.args.get("with_")
            in_scope = own.expressions if own and own is not inner else []
        if any(query.alias == table.name for query in in_scope):
            return True
        inner = outer
    return False


def _is_limited(tree: exp.Expr, most: int) -> bool:
    limit = tree.args.get("limit")
    if limit is None:
        return False
    options, count = limit.args.get("limit_options"), limit.args.get("count") or limit.args.get("expression")
    if options and (options.args.get("percent") or options.args.get("with_ties")):
        return False
    return isinstance(count, exp.Literal) and count.is_int and 0 <= int(count.this) <= most
