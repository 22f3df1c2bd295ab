import json
from base64 import b64encode
from urllib.parse import quote

import pytest

from mcpcenter.policy.masking import MASK, Masker

SECRET = 'p@ss"word/密码-123'


@pytest.mark.parametrize(
    "spelling", [SECRET, quote(SECRET, safe=""), b64encode(SECRET.encode()).decode(), json.dumps(SECRET)[1:-1]]
)
def test_a_secret_is_masked_in_its_usual_spellings_and_in_keys(spelling):
    assert Masker([SECRET]).value({spelling: [f"<{spelling}>"]}) == {MASK: [f"<{MASK}>"]}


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
    assert Masker(["postgres"]).value([text]) == [masked]


def test_what_holds_no_secret_is_returned_as_it_is():
    result = {"content": [{"type": "text", "text": "postgres"}]}
    assert Masker([SECRET, "postgres"]).value(result) is result
