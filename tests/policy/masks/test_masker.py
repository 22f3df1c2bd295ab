"""These tests check that the masker finds a secret in every encoding, and leaves other text alone."""

import html
import json
import re
from base64 import b64encode
from functools import partial
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.policy.credentials.quoting import ESCAPE_FILTERS
from mcpcenter.policy.masks.masker import MASK, Masker

SECRET = 'p@ss"word/密码-123'


@pytest.mark.parametrize(
    "spelling", [SECRET, quote(SECRET, safe=""), b64encode(SECRET.encode()).decode(), json.dumps(SECRET)[1:-1]]
)
def test_a_secret_is_masked_in_its_usual_spellings_and_in_keys(spelling):
    assert Masker([SECRET]).mask_value({spelling: [f"<{spelling}>"]}) == {MASK: [f"<{MASK}>"]}


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:postgres@db", f"postgres://app:{MASK}@db"),
        ("DB_PASSWORD=postgres", f"DB_PASSWORD={MASK}"),
        ('{"password": "postgres"}', f'{{"password": "{MASK}"}}'),
        ("we run postgres 15", "we run postgres 15"),
        ("password=postgresql", "password=postgresql"),
    ],
)
def test_a_common_value_is_masked_only_where_it_is_a_credential(text, masked):
    assert Masker(["postgres"]).mask_value([text]) == [masked]


def test_what_holds_no_secret_is_returned_as_it_is():
    result = {"content": [{"type": "text", "text": "postgres"}]}
    assert Masker([SECRET, "postgres"]).mask_value(result) is result


ESCAPINGS = [
    *ESCAPE_FILTERS.values(),
    html.escape,
    quote,
    quote_plus,
    lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text, safe="")),
    lambda text: json.dumps(text)[1:-1].replace("<", "\\u003c").replace("&", "\\u0026"),
    lambda text: text.encode().decode("latin-1"),
]
JSON_ESCAPINGS = [str, lambda text: json.dumps(text)[1:-1], lambda text: json.dumps(json.dumps(text)[1:-1])[1:-1]]


@given(st.text("aZ9!@:;/'\"\\{}<&% +\n密é😀", max_size=8), st.sampled_from(ESCAPINGS), st.sampled_from(JSON_ESCAPINGS))
def test_a_secret_is_masked_however_a_setting_or_a_server_escapes_it(middle, escape, in_json):
    secret = f"Long{middle}word9"
    masked = Masker([secret]).mask_value([f"before={in_json(escape(secret))} after"])[0]
    assert MASK in masked and "Long" not in masked and "word9" not in masked
    assert masked.startswith("before=") and masked.endswith(" after")


@pytest.mark.parametrize("encode", [str, partial(quote, safe=""), lambda text: text.replace("/", "\\/")])
def test_an_escaped_secret_is_masked_in_base64_that_is_escaped_again(encode):
    for inner in (json.dumps({"p": SECRET}), f"postgres://u:{quote(SECRET, safe='')}@h", f"k???={SECRET}"):
        assert Masker([SECRET]).mask_text(encode(b64encode(inner.encode()).decode())).startswith(MASK)
