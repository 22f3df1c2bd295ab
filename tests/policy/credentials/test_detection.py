"""These tests fix which values count as credentials.

In each sample, «this» marks one, and all else must stay a setting.
"""

import json
import re
import shlex
import subprocess
import time
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpcenter.policy.credentials.connection_settings import (
    find_values,
    flatten_settings,
    replace_texts,
    replace_values,
)
from mcpcenter.policy.credentials.name_hints import is_credential_name
from mcpcenter.policy.credentials.references import format_reference, resolve_references

RANDOM = "Zq8vN2kLx7RtB4mWc9HdY3sFp6GjA1uE"
# Put together here, so that no scanner takes this file for a leak.
PEM = "-----BEGIN " + "PRIVATE KEY-----\nMIIEvQIBADANBg\n-----END " + "PRIVATE KEY-----\n"
JWT = "eyJ" + "hbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln"
UUID = "3f2b8c1e-7a4d-4e9b-a1c5-9d0e6f7a8b2c"
SHA = "9fceb02d0ae598e95dc970b74767f19372d61af8"

VARIABLES = [
    "DB=Server=db,1433;Database=orders;User Id=sa;Password=«hunter two»;Encrypt=true;",
    "DB=Password=«hunter2»;Server=db",
    'DB=Server=db;Password="«a;b=c»";Encrypt=true',
    "DB=Driver={ODBC Driver 18 for SQL Server};Server=db;UID=sa;PWD={«a;b=c»}",
    f"STORE=DefaultEndpointsProtocol=https;AccountName=files;AccountKey=«{RANDOM}==»;EndpointSuffix=core.windows.net",
    "BUS=Endpoint=sb://bus.example.com/;SharedAccessKeyName=root;SharedAccessKey=«abc+def=»",
    "DB=host=db port=5432 user=app password=«hunter2» sslmode=require",
    "DB=host=db password='«hunter two»' dbname=orders",
    "DB=password=«hunter2» host=db",
    "DB=jdbc:sqlserver://db:1433;databaseName=orders;user=sa;password=«hunter two»",
    "DB=jdbc:mysql://db:3306/orders?user=app&password=«hunter2»&useSSL=false",
    "DB=jdbc:oracle:thin:scott/«tiger»@//db:1521/orders",
    "DB=scott/«tiger»@db:1521/orders",
    "DB=app:«hunter2»@tcp(db:3306)/orders?parseTime=true",
    "DB=mongodb+srv://app:«hunter2»@cluster.example.com/orders?retryWrites=true",
    "DB=postgres://app:«p@ss#1»@db:5432/orders",
    "DB=postgres://app@corp:«hunter2»@db/orders",
    "DB=mysql://root:«123456»@db/orders",
    "DB=redis://:«hunter2»@cache:6379/0",
    "DB=cache:6379,password=«hunter2»,ssl=true",
    "DBS=postgres://a:«one»@db1/x,postgres://b:«two»@db2/y",
    "REPORTS=https://«0123456789abcdef0123456789abcdef»@o1.ingest.example.com/42",
    "HOOK=https://hooks.example.com/services/T01/B02/«Zq8vN2kLx7RtB4mWc9HdY3sF»",
    'HEADERS={"Authorization": "Bearer «abc»", "Notion-Version": "2022-06-28"}',
    'CONFIG={"db": {"url": "postgres://app:«hunter2»@db/x", "password": «123456»}, "apiKeys": ["«a»", "«b»"]}',
    r'CONFIG={"inner": "{\"token\": \"«abc»\"}"}',
    'CONFIG=[{"name": "X-Api-Key", "value": "«abc»"}, {"name": "Accept", "value": "text/plain"}]',
    'CONFIG={"args": ["--token", "«abc»", "--mode", "fast"], "数据库密码": "«口令一»"}',
    "CONFIG={'token': '«abc»', mode: 'fast'}",
    "OTEL_HEADERS=api-key=«abc»,team=orders",
    "HEADERS=Accept: text/plain\nX-Api-Key: «abc»",
    "HEADERS=Authorization: Bearer «abc»",
    "HEADERS=X-Team: orders, X-Api-Key: «abc»",
    "EXTRA_ARGS=--verbose --token «abc» --port 80",
    'JAAS=PlainLoginModule required username="app" password="«hunter2»";',
    "数据库密码=«你好世界»",
    "DB_PASSWORD_PROD=«orders»",
    "PGPASSWORD=«postgres»",
    "DB_PASSWORD=«a=b;c=d e»",
    "DB_PASSWORD=«ab<CD>ef»",
    "SYNC_PASSWORD=«orders»",
    "ANYTHING=Basic «dXNlcjpwYXNz»",
    "PLAN=Basic plan",
    'CREDENTIALS={"token": "${secret:known}", "password": "«abc»"}',
    "REDIS_AUTH=«foobared»",
    "NEO4J_AUTH=«neo4j/hunter»",
    "GITHUB_TOKEN_WORK=«abc123def»",
    f"MAPS_KEY=«{UUID}»",
    f"ANYTHING=«{RANDOM}»",
    f"ANYTHING=«{RANDOM}x=»",
    "ANYTHING=«ghp" + "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJ»",
    f"ANYTHING=«{JWT}»",
    f"ANYTHING=«{PEM}»",
    f"AWS_SECRET_ACCESS_KEY=«/{RANDOM[:9]}/{RANDOM}»",
    "DB=Server=db;Password=${secret:known};Token=«abc»",
    *("DB=postgres://u:«Simple9pw»@h/d ", "DB= postgres://u:«Simple9pw»@h/d\n", "ANYTHING= Bearer  «aB3dE5fG7h» "),
    *("DB_PASSWORD=«/Xk9/pq2Lm»", "AWS_SECRET_ACCESS_KEY=«/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY»"),
    *("DB_PASSWORD=«./Xk9pQ2»", "DB=Driver=x;PWD=«/Xk9/pq2Lm»", "LDAP_BINDPW=«hunter»", "ROOTPW=«hunter»"),
    *("C_PASSWORD=«a${b}9Xq»", "C_PASSWORD=«a${B}9Xq»", "DB=Server=db;Password=«${b}9Xq»;"),
    "CONFIG=<password>«hunter»</password>",
    "CONFIG=<?xml version='1.0'?>\n<c>\n <user>app</user>\n <api_key>«abc»</api_key>\n</c>",
    'CONFIG=<c><add key="ApiKey" value="«abc»"/><db password="«def»" url="postgres://u:«ghi»@h/d"/></c>',
    'CONFIG=<c><property name="password">«abc»</property><token><![CDATA[«a<b»]]></token></c>',
    'HEADERS=[["X-Api-Key","«abc»"],["Accept","text/plain"]]',
    *('CONFIG={"hide": ["password", "email"]}', "PWD=/srv", "PWD=/projects/shop", "SSH_KEY=id_ed25519"),
    *("EOS_TOKEN=</s>", "STOP_TOKEN=<|im_end|>", "CLS_TOKEN=[CLS]", "CLS_TOKEN=«abc»"),
    *("DB_PASSWORD=/run/secrets/db", r"CREDENTIALS=C:\Users\Li\gcp", "TOKEN=${A}_${B}"),
    *("PARTITION_KEY=customer_id", "SORT_KEY=created_at_2", "CACHE_KEY=v2-orders", "PRIMARY_KEY=id", "KEY=name"),
    *("AUTH=none", "AUTH=azure-cli", "AUTH_TYPE=basic", "TOKEN_LIMIT=4000", "MAX_TOKENS=4000", "USE_TOKEN=true"),
    *("PASSWORD_FILE=/run/db", "GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/key.json", "PRIVATE_KEY=~/.ssh/id_rsa"),
    *("TOKEN_URL=https://id.example.com/oauth/token", "SECRET_NAME=orders-db-2", "JIRA_PROJECT_KEY=OPS2024"),
    *(f"PUBLIC_KEY={RANDOM}", f"HOST_KEY=ssh-ed25519 AAAAC3{RANDOM}", f"PROJECT={UUID}", f"CLIENT_ID={RANDOM}"),
    *(f"BUILD={SHA}", "MODEL=claude-3-5-sonnet-20241022", "GREETING=Basic setup for the token page", "密码文件=a"),
    *("TOKEN=${GITHUB_TOKEN}", 'HEADERS={"Authorization": "Bearer ${TOKEN}"}', "DB=Server=db;Trusted_Connection=yes"),
    *("REPO=git@github.com:team/repo.git", "DB=postgres://app@db:5432/x", "OWNER=mailto:ops@example.com"),
]
COMMANDS = [
    f"npx -y @larksuiteoapi/lark-mcp mcp -a cli_a1b2c3d4e5f6 -s «{RANDOM}»",
    "server -s «fake-value-42» -t stdio -p 8080",
    "server -p «Hunter2024» -p«Hunter2025» -port 80",
    "server --password «-Xk9pq2Lm» orders -s «-Xk9pq2Ln» --token «--Xk9pq» --api-key --secret «abc» --token -v",
    "sh -c 'server --password «-Xk9pq2Lm» orders'",
    "server /password:«hunter» --token:«abc» /user:app -v /secrets:/creds -p${DB_PASSWORD}",
    "server --sheet 1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms",
    "server -u app:«hunter2»",
    """server --config '{"apiKey": "«abc»", "region": "eu"}'""",
    """server '--config={"apiKey":"«abc»"}'""",
    "server --header 'X-Api-Key-V2: «abc»' -H Authorization:«abc» --header 'Accept: text/plain'",
    "server --password «-hunter2!» --token=«abc» --verbose",
    "docker run -i --rm -e TOKEN -e 'DB_PASSWORD=«a;b=c d»' -e MODE=fast --env=API_KEY=«abc» -p 80:80 image:1.2",
    "docker run -e 'DB=Server=db;Password=«hunter2»' -eAPI_KEY=«abc» image",
    """bash -lc 'export TOKEN=«abc» && PASSWORD="«a b»" exec server --api-key «def» --mode fast'""",
    """sh -c 'server --config "{\\"token\\": \\"«abc»\\"}" --token "$TOKEN"'""",
    "cmd /c 'set API_KEY=«abc»&& npx server'",
    """powershell -Command '$env:API_KEY="«abc»"; npx server'""",
    "env TOKEN=«abc» server postgres://app:«hunter2»@db/orders",
    f"server «{RANDOM}»",
    "server --auth oauth --no-auth index.js --token-limit 4000 --key-file key.pem --sort-key name -s user",
    f"uvx --from git+https://github.com/team/repo@{SHA} server==1.2.3 --commit {SHA} --project {UUID}",
    f"docker run -v /data:/data -u 1000:1000 ghcr.io/team/server@sha256:{SHA}{SHA[:24]}",
    "npx -y @team/server@0.0.0-20240101abcdef1234567890 team/server@main -k server.key",
]
URLS = [
    "https://me:«hunter2»@example.com/mcp?api_key=«abc»&page=1&sort_key=name",
    f"https://example.com/s/«{UUID}»/mcp",
    f"https://example.com/projects/{UUID}/mcp?key=«{RANDOM}»",
    "https://example.com:8443/mcp?owner=me@example.com",
]
SAMPLES = [
    *({"env": dict([line.split("=", 1)])} for line in VARIABLES),
    *({"command": shlex.split(line)} for line in COMMANDS),
    *({"url": url} for url in URLS),
    {"headers": {"X-Api-Key-V2": "«abc»", "Cookie": "«a=b; c=d»", "Idempotency-Key": "order-1", "X-Team": "ops"}},
]


def replace_with_references(settings):
    """Return the settings with references in place of their credentials, and the values of those."""
    secrets = {}

    def store_secret(value):
        name = f"s{len(secrets)}"
        secrets[name] = value.text
        return format_reference(name, value.part.filters)

    return replace_values(
        settings, [value for value in find_values(settings) if value.is_secret], store_secret
    ), secrets


def resolve_all(settings, secrets):
    known = secrets | {"known": "${secret:known}"}
    return replace_texts(
        settings, {slot: resolve_references(text, known) for slot, text in flatten_settings(settings).items()}
    )


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: ascii(list(flatten_settings(sample).values()))[:60])
def test_just_the_credentials_become_references_and_resolve_back_exactly(sample):
    texts = flatten_settings(sample)
    settings = replace_texts(sample, {slot: re.sub("[«»]", "", text) for slot, text in texts.items()})
    stored, secrets = replace_with_references(settings)
    assert list(secrets.values()) == re.findall("«(.*?)»", " ".join(texts.values()), re.DOTALL)
    assert resolve_all(stored, secrets) == settings
    assert replace_with_references(stored) == (stored, {})
    assert [value.place for value in find_values(stored)] == [value.place for value in find_values(settings)]


PIECES = [*"\"'\\{}[]:;,=&?@/ \n%$-", "password", "token=", "://", "%40", "\\u00e9", "abc", "密码", " -c ", "Bearer "]
PIECES += ["<password>", "</password>", "&amp;", "${b}"]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), max_size=3), st.sampled_from(["", "-c", "-e"]))
def test_any_text_resolves_back_exactly(words, option):
    settings = {"command": ["server", option, *words]}
    assert resolve_all(*replace_with_references(settings)) == settings


@pytest.mark.parametrize("raw", [r"a\"b\\c", r"caf\u00e9\ud83d\ude00", "café", r"a\/b", r"a\u0026b\u00E9"])
def test_every_spelling_of_a_json_string_is_kept(raw):
    settings = {"env": {"CONFIG": f'{{ "token" : "{raw}" }}'}}
    stored, secrets = replace_with_references(settings)
    assert raw not in stored["env"]["CONFIG"] and resolve_all(stored, secrets) == settings


AWKWARD = "n\"e'w\\ $HOME `x`;a=b&c@d/é#%41}"


def resolve_with_awkward_value(text, option="--config"):
    stored, secrets = replace_with_references({"command": ["server", option, text]})
    assert list(secrets.values()) == ["old"]
    return resolve_references(stored["command"][2], dict.fromkeys(secrets, AWKWARD))


def test_a_new_value_is_escaped_for_where_it_stands():
    assert json.loads(resolve_with_awkward_value('{"token": "old"}')) == {"token": AWKWARD}
    url = json.loads(resolve_with_awkward_value('{"db": "postgres://me:old@db/x"}'))["db"]
    assert unquote(urlsplit(url).password) == AWKWARD
    assert parse_qs(urlsplit(resolve_with_awkward_value("https://a.example.com/?token=old")).query) == {
        "token": [AWKWARD]
    }
    assert (
        resolve_with_awkward_value("Server=db;Password=old;")
        == 'Server=db;Password="' + AWKWARD.replace('"', '""') + '";'
    )
    assert ElementTree.fromstring(resolve_with_awkward_value("<password>old</password>")).text == AWKWARD
    assert resolve_with_awkward_value("Driver=x;PWD=old") == "Driver=x;PWD={" + AWKWARD.replace("}", "}}") + "}"


@pytest.mark.parametrize("word", ["old", "'old'", '"old"'])
def test_a_new_value_stays_one_word_of_a_shell_line(word):
    line = resolve_with_awkward_value(f"TOKEN={word} printenv TOKEN", "-c")
    assert subprocess.check_output(["sh", "-c", line], text=True) == AWKWARD + "\n"


@pytest.mark.parametrize(
    "name", ["X-Api-Key-V2", "密码", "数据库密码", "password2", "accessToken", "PGPASSWORD", "auth"]
)
def test_these_names_say_credential(name):
    assert is_credential_name(name)


@pytest.mark.parametrize(
    "name", ["PARTITION_KEY", "key", "pageToken", "token_limit", "use_token", "密码长度", "-s", ""]
)
def test_these_names_do_not(name):
    assert not is_credential_name(name)


@pytest.mark.long
@pytest.mark.parametrize(
    "start", ["", '{"a":', "https://", "https://a:", "https://a/", "a=b;", "a=b -x ", "a:", "<a></a><a "]
)
def test_the_time_grows_no_faster_than_the_text(start):
    def measure_seconds(text):
        started = time.process_time()
        find_values({"env": {"A": text}, "command": ["sh", "-c", text]})
        return time.process_time() - started

    pieces = [*"a1 ;\"'\\{[@:/-=\n%,<", "a=", "a={;", 'a=";', "; ", "${a:-", "eyJa-", "sk-", "a.", "a@", "<a ", " a"]
    for piece in pieces:
        assert measure_seconds(start + piece * 80_000) < 30 * measure_seconds(start + piece * 8_000) + 0.2, piece
