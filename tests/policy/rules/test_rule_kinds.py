"""These tests check each kind of rule except SQL, and how a rule finds its argument."""

import ntpath
import posixpath
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from mcpcenter.policy.rules.argument_paths import find_argument_values, parse_argument_path, schema_has_argument
from mcpcenter.policy.rules.registry import MAX_VALUE_LENGTH, build_check

REPO = build_check("path_within", {"folders": ["/srv/repo", "C:\\Work"]})
SITES = build_check("url_hosts", {"hosts": ["*.example.com", "example.org:8443", "10.0.*"]})


def join_pieces(*pieces, max_pieces=8):
    return st.lists(st.sampled_from(pieces), max_size=max_pieces).map("".join)


@pytest.mark.parametrize(
    "path",
    [
        *("/srv/repo", "/srv/repo/", "/srv/repo/a/../b", "/srv/other/../repo/a", "/srv/repo/..a", "/srv/repo/文档.md"),
        *("file:///srv/repo/a%20b", "file://localhost/srv/repo", "c:/work/a", "C:\\WORK\\a", "file:///C:/Work/a"),
    ],
)
def test_a_path_within_a_folder_passes(path):
    assert REPO(path) is None


@pytest.mark.parametrize(
    "path",
    [
        *("", "a", "~/a", "/srv", "/srv/repo-old", "/srv/Repo", "/srv/repo/../x", "/srv/repo/..\\x", "/srv/repo/a\0"),
        *("/srv/repo/%2e%2e/x", "file:///srv/repo/../x", "file://other/srv/repo", "http://a/srv/repo", "/srv/repo/.. "),
        *("C:\\Work\\..\\x", "C:Work\\a", "D:\\Work", "C:\\Work2", "C:\\Work\\.. \\x", "\\\\host\\srv\\repo"),
    ],
)
def test_a_path_outside_the_folders_fails(path):
    assert REPO(path).code == "outside"


@given(join_pieces("/", "/", "\\", "..", "..", ".", "a", "repo", "-old", "%2e", "%2f", " ", max_pieces=10))
def test_a_path_that_passes_is_within_however_a_server_reads_it(tail):
    for root, module in (("/srv/repo", posixpath), ("C:\\Work", ntpath)):
        if REPO(root + tail) is None:
            for reading in (root + tail, unquote(root + tail)):
                assert module.commonpath([root, module.normpath(reading)]) == root


@given(st.lists(st.text("abc文 ._-", min_size=1).map("f{}f".format), max_size=5))
def test_every_plain_path_below_a_folder_passes(names):
    assert REPO("/".join(["/srv/repo", *names])) is None


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("https://docs.example.com/a?b#c", None),
        ("HTTP://A.B.Example.COM.:81", None),
        ("https://example.org:8443/", None),
        ("http://10.0.3.4/", None),
        ("https://example.org/", "wrong_host"),
        ("https://example.com/", "wrong_host"),
        ("https://a.example.com.other.test/", "wrong_host"),
        ("https://other.test/#.example.com", "wrong_host"),
        ("http://10.0.other.test/", "wrong_host"),
        ("https://a.example.com@other.test/", "not_a_url"),
        ("https://other.test\\.example.com/", "not_a_url"),
        ("file:///a.example.com", "not_a_url"),
        ("a.example.com", "not_a_url"),
    ],
)
def test_a_url_passes_only_on_a_listed_host(url, code):
    assert getattr(SITES(url), "code", None) == code


@given(join_pieces("a.example.com", ".example.com", "other.test", *"@:/\\#?.\t ", "80", "%2f", "。", max_pieces=4))
def test_a_url_that_passes_leads_to_a_listed_host_by_other_parsers_too(rest):
    url = f"https://{rest}"
    if SITES(url) is None:
        assert all(host.rstrip(".").endswith(".example.com") for host in (urlsplit(url).hostname, URL(url).host))


BRANCHES = {"values": ["main", "release/*"]}


@pytest.mark.parametrize(
    ("kind", "settings", "passing", "failing"),
    [
        ("in", BRANCHES, ["main", "release/1"], ["Main", "main2", "", 1, ["main"]]),
        ("in", {"values": ["1", "2.5"]}, [1, 2.5, "1"], [3, True]),
        ("not_in", BRANCHES, ["main2", "a/main"], ["main", " MAIN", "refs/heads/main", "a:main", "+release/2", 1, {}]),
        ("not_in", {"values": ["true"]}, [False], [True, 1]),
        ("matches", {"pattern": r"A\d+|订单"}, ["A1", "订单"], ["xA1", "A1\n", 1]),
        ("not_matches", {"pattern": "rm.+-rf"}, ["ls"], ["a; rm -rf", "rm\n-rf", 1, "a" * (MAX_VALUE_LENGTH + 1)]),
        ("range", {"min": 0, "max": 200}, [0, 200, 0.5], [-1, 200.01, 10**400, "5", True]),
    ],
)
def test_lists_expressions_and_ranges_pass_only_what_they_allow(kind, settings, passing, failing):
    check = build_check(kind, settings)
    assert [value for value in passing + failing if check(value) is None] == passing


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("path_within", {"folders": []}),
        ("path_within", {"folders": ["~/a"]}),
        ("url_hosts", {"hosts": ["https://example.com"]}),
        ("matches", {"pattern": r"(a)\1"}),
        ("range", {}),
        ("range", {"min": 2, "max": 1}),
        ("range", {"most": 1}),
        ("sql_read_only", {"dialect": "db2"}),
        ("in", ["a"]),
    ],
)
def test_settings_that_would_check_nothing_are_refused(kind, settings):
    with pytest.raises(ValueError):  # noqa: PT011  Each has its own message.
        build_check(kind, settings)


SCHEMA = {
    "type": "object",
    "properties": {"branch": {"default": "main"}, "files": {"type": "array", "items": {"$ref": "#/$defs/file"}}},
    "$defs": {"file": {"anyOf": [{"type": "object", "properties": {"path": {"type": "string"}}}, {"type": "null"}]}},
}


@pytest.mark.parametrize(
    ("argument", "arguments", "found"),
    [
        ("branch", {}, ["main"]),
        ("branch", {"branch": None}, ["main"]),
        ("branch", {"branch": "a", "Branch": "main"}, ("twin_key", "branch")),
        ("files[*].path", {"files": [{"path": "a"}, {}]}, ["a", None]),
        ("files[*].path", {}, [None]),
        ("files[*].path", {"files": {"path": "a"}}, ("wrong_type", "")),
        ("files[*]", {"files": ["a"] * 1001}, ("oversized", "")),
        ('"a.b".c', {"a.b": {"c": 1}}, [1]),
    ],
)
def test_a_path_finds_the_values_that_the_server_will_use(argument, arguments, found):
    assert find_argument_values(arguments, parse_argument_path(argument), SCHEMA) == found


def test_an_argument_is_looked_for_through_references():
    assert schema_has_argument(SCHEMA, parse_argument_path("files[*].path"))
    assert not schema_has_argument(SCHEMA, parse_argument_path("files[*].name"))
    assert not schema_has_argument(SCHEMA, parse_argument_path("files.path"))
