"""Checks that editing one member of JSON with comments leaves all else as it was typed."""

import json

from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.hosts.jsonc import set_member, to_strict_json

KEYS = st.sampled_from(["a", "b", "ours"])
VALUES = st.sampled_from([1, "http://x/*y*/,}", {"ours": []}])


@given(
    st.dictionaries(KEYS, st.dictionaries(KEYS, VALUES)),
    st.sampled_from(["", " ", " /* a, } */ ", ' // "b,\r\n']),
    st.booleans(),
    st.none() | VALUES,
)
def test_one_member_changes_and_all_else_stays(document, gap, has_trailing_commas, value):
    def format_object(mapping, inner=json.dumps):
        members = [f'{gap}"{key}": {inner(item)}{gap}' for key, item in mapping.items()]
        return "{" + ",".join(members) + "," * (has_trailing_commas and bool(members)) + gap + "}"

    text = format_object(document, format_object)
    changed = set_member(text, ["a", "ours"], value)
    if value is None:
        document.get("a", {}).pop("ours", None)
    else:
        document.setdefault("a", {})["ours"] = value
    assert json.loads(to_strict_json(changed)) == document
    if not has_trailing_commas and "/" not in gap:
        assert json.loads(changed) == document
    assert changed.count("a, }") + changed.count('"b,') == text.count("a, }") + text.count('"b,')
