"""These tests check that the `sql_read_only` rule passes ordinary queries and nothing that may write."""

import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.policy.rules.kinds.sql_read_only.vocabulary import DIALECTS
from mcpcenter.policy.rules.registry import build_check

READS = {
    "*": [
        "SELECT * FROM orders WHERE note = 'drop table; it''s 退款' AND id IN (1, 2);",
        "/* why */ SELECT a, COUNT(DISTINCT b), CAST(SUM(c) AS DECIMAL(9, 2)) FROM t GROUP BY a HAVING (a > 1) -- x",
        "WITH d (a) AS (SELECT 1 FROM t) SELECT RANK() OVER (PARTITION BY (a) ORDER BY a) FROM d UNION ALL (SELECT 2)",
        "SELECT CASE WHEN (a) THEN (1) ELSE (2) END FROM t JOIN (SELECT 1) u ON (a = b) WHERE NOT EXISTS (SELECT 1)",
    ],
    "postgres": [
        "SELECT date_trunc('day', at), count(*) FILTER (WHERE ok), data->>'a', x::numeric(5, 2) FROM t GROUP BY 1",
        "SELECT DISTINCT ON (a) percentile_cont(0.5) WITHIN GROUP (ORDER BY b), $$;$$ FROM generate_series(1, 3) g(a)",
        "SHOW search_path",
        "EXPLAIN (FORMAT JSON) DELETE FROM t",
        "EXPLAIN ANALYZE SELECT 1",
    ],
    "mysql": ["SELECT IFNULL(`a`, 0), DATE_FORMAT(b, '%Y') FROM t # x", "SHOW TABLES LIKE 'a%'", "DESCRIBE `orders`"],
    "sqlite": ["SELECT strftime('%Y', at), json_extract(a, '$.b') FROM t", "EXPLAIN QUERY PLAN SELECT 1"],
    "oracle": ["SELECT NVL(a, 0), TO_CHAR(SYSDATE, 'YYYY') FROM t FETCH FIRST 5 ROWS ONLY"],
    "tsql": ["SELECT TOP (5) [update], DATEADD(day, -1, GETDATE()) FROM dbo.t WITH (NOLOCK)"],
}
WRITES = {
    "*": [
        *("", "DELETE FROM t", "UPDATE t SET a = 1", "INSERT INTO t SELECT 1", "DROP TABLE t", "TRUNCATE TABLE t"),
        *("SELECT 1; DELETE FROM t", "SELECT 1; SELECT 2", "SELECT * INTO u FROM t", "SELECT * FROM t FOR UPDATE"),
        *("WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d", "WITH d AS (SELECT 1) DELETE FROM t", "CALL p()"),
        *("SELECT own_function(1)", "SELECT own.count(1)", "EXPLAIN ANALYZE DELETE FROM t", "SET a = 1", "SELEC 1"),
        *("SHOW a; DELETE FROM t", "SELECT '\\'; DELETE FROM t; --'", "SELECT 1 /* /* */ ; DELETE FROM t -- */"),
        "SELECT " + "(" * 5000 + "1" + ")" * 5000,
    ],
    "postgres": [
        *("SELECT pg_sleep(9)", "SELECT * FROM pg_read_file('a')", "SELECT nextval('s')", "COPY t TO 'a'"),
        *("EXPLAIN (ANALYZE) DELETE FROM t", "SELECT 1 FROM t FOR SHARE", 'SELECT "pg_sleep"(1)', "DO $$ $$"),
    ],
    "mysql": [
        *(
            "SELECT 1 /*!50000 INTO OUTFILE 'a' */",
            "SELECT 1 INTO OUTFILE 'a'",
            "SELECT LOAD_FILE('a')",
            "SELECT @a := 1",
        ),
        *("SELECT * FROM t LOCK IN SHARE MODE", "SHOW TABLES WHERE sleep(9)", "SELECT 1 --sleep(9)"),
    ],
    "sqlite": ["PRAGMA journal_mode = off", "ATTACH 'a' AS b", "SELECT load_extension('a')", "VACUUM"],
    "oracle": ["SELECT s.NEXTVAL FROM dual", "SELECT UTL_HTTP.REQUEST('a') FROM dual", "BEGIN p; END;"],
    "tsql": [
        "SELECT 1 DELETE FROM t",
        "SELECT 1 SHUTDOWN",
        "SELECT * FROM t WITH (UPDLOCK)",
        "SELECT NEXT VALUE FOR s",
    ],
}


def build_sql_check(dialect, **settings):
    return build_check("sql_read_only", {"dialect": dialect, **settings})


@pytest.mark.parametrize("dialect", DIALECTS)
def test_ordinary_queries_pass(dialect):
    assert {sql: violation for sql in READS["*"] + READS[dialect] if (violation := build_sql_check(dialect)(sql))} == {}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_whatever_may_do_more_than_read_fails(dialect):
    assert [sql for sql in WRITES["*"] + WRITES[dialect] if build_sql_check(dialect)(sql) is None] == []


@pytest.mark.parametrize(
    ("sql", "code"),
    [
        ("SELECT own.total(a) FROM Orders JOIN report_2026 USING (a) LIMIT 100", None),
        ("WITH d AS (SELECT * FROM orders) SELECT * FROM d FETCH FIRST 5 ROWS ONLY", None),
        ("SELECT * FROM orders", "sql_no_limit"),
        ("SELECT * FROM orders LIMIT 101", "sql_no_limit"),
        ("SELECT * FROM (SELECT * FROM orders LIMIT 1) a, orders", "sql_no_limit"),
        ("SELECT (SELECT 1 FROM users) FROM orders LIMIT 1", "sql_table"),
        ("SELECT * FROM other.orders LIMIT 1", "sql_table"),
        ("WITH users AS (SELECT * FROM users) SELECT * FROM users LIMIT 1", "sql_table"),
        ("DESCRIBE users", "sql_table"),
    ],
)
def test_a_query_must_keep_to_the_tables_functions_and_row_limit(sql, code):
    check = build_sql_check("postgres", tables=["orders", "report_*"], functions=["own.total"], max_rows=100)
    assert getattr(check(sql), "code", None) == code


PIECES = ["'", '"', "--", "/*", "*/", "\n", "\r", ";", " ", " FROM t", " FROM hidden", " IN hidden", "; DELETE FROM t"]
OPENINGS = [
    "SELECT 1",
    "SELECT a",
    "WITH d AS (SELECT 1) SELECT 1",
    "WITH d AS (SELECT 1) DELETE",
    "DELETE",
    "VALUES (1)",
]


@given(st.sampled_from(OPENINGS), st.lists(st.sampled_from(PIECES), max_size=5))
def test_what_passes_only_reads_allowed_tables_in_a_real_database(opening, pieces):
    sql = opening + "".join(pieces)
    accesses = []
    with closing(sqlite3.connect(":memory:")) as database, suppress(sqlite3.Error):
        database.executescript("CREATE TABLE t (a); CREATE TABLE hidden (a)")
        database.set_authorizer(lambda action, table, *_: accesses.append((action, table)) or sqlite3.SQLITE_OK)
        database.executescript(sql)
    if build_sql_check("sqlite", tables=["t"])(sql) is None:
        assert not any(action == sqlite3.SQLITE_DELETE or table == "hidden" for action, table in accesses)


@given(st.sampled_from(DIALECTS), st.text(max_size=30))
def test_no_text_after_a_write_makes_it_pass(dialect, text):
    assert build_sql_check(dialect)(f"DELETE FROM t {text}") is not None
