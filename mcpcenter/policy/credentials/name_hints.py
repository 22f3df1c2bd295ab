"""This module tells what the name of a header, variable, option or argument says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

from mcpcenter.policy.tools.names_for_hosts import split_words


class NameHint(Enum):
    """A hint says how strongly a name suggests that its value is a credential."""

    CREDENTIAL = auto()  # As in DB_PASSWORD.
    AUTH = auto()  # A credential, or the name of a method, as in AUTH=none.
    LIKELY = auto()  # As in MAPS_KEY, TOKEN_ORDERS or -s.
    POSSIBLE = auto()  # As in -p, which also stands for port, project and profile.
    NONE = auto()
    IDENTIFIER = auto()  # It may look random and still be public, as in PROJECT_ID.


def make_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


MAX_NAME_LENGTH = 200
CREDENTIAL_WORDS = make_word_set(
    "password passwords passwd pwd pw pass passphrase passcode secret secrets token apikey apikeys authorization "
    "credential credentials creds cookie cookies pat signature sig bearer jwt mnemonic psk"
)
KEY_KINDS = make_word_set(
    "api access secret private app application auth license licence subscription signing encryption master admin "
    "account shared service consumer client session functions"
)
JOINED_CREDENTIAL_WORD = re.compile(
    r"(?:password|passwd|secret|(?:api|access|secret|private|app|auth)key|(?:api|access|auth|refresh|bot)token)\Z"
    r"|\A(?:ssh|db|pg|require|bind|root|admin|user|ldap|smtp|mail|proxy|store|key)(?:pass|pwd?)\Z"
)
# These tell one credential from another of its kind, as in X-Api-Key-V2 and DB_PASSWORD_PROD.
SUFFIXES = make_word_set(
    "v prod production dev development test staging stage qa uat live sandbox old new primary secondary backup "
    "default ro rw readonly b base hex value string json plain raw"
)
# Before `token` or `key`, these make it a cursor, a column or a count.
CURSOR_WORDS = make_word_set("page next continuation progress sync max min pagination cursor idempotency")
DATA_KEYS = make_word_set(
    "partition sort cache primary foreign unique row hash range shard routing group order index lookup object s3 "
    "project issue space board field column record item id name prefix dedup message label tag translation metadata"
)
SWITCHES = make_word_set("no use skip disable enable require allow ignore with without is has show hide ask prompt")
PUBLIC_WORDS = make_word_set("public pub publishable")
IDENTIFIERS = make_word_set(
    "id ids uuid guid sid sha hash digest checksum commit rev revision ref version fingerprint thumbprint tenant "
    "project workspace org organization database bucket folder address arn model image tag branch cert certificate ca "
    "sheet spreadsheet doc document drive calendar"
)
# After a credential's word, these say something about the credential and are not it, as in TOKEN_LIMIT.
DESCRIPTORS = make_word_set(
    "file files filename path dir directory url uri endpoint host server port domain name names user username email "
    "type kind mode method scheme provider source store storage location env var variable command cmd helper prefix "
    "format field param limit limits count length size budget ttl timeout expiry expires expiration lifetime seconds "
    "minutes interval enabled disabled required scope scopes audience issuer algorithm region policy strategy profile"
)
CHINESE_CREDENTIAL = re.compile(
    r"(?:密码|密碼|密钥|密鑰|秘钥|私钥|口令|令牌|凭证|凭据|授权码)(?:[\W_]*[vV]?\d+|[(（][^()（）]*[)）])?[\W_]*\Z"
)
CHINESE_CURSOR = re.compile("分页|翻页|下一页|最大|是否")
SHORT_OPTIONS = dict.fromkeys(("-s", "-k"), NameHint.LIKELY) | dict.fromkeys(
    ("-p", "-P", "-t", "-a", "-w"), NameHint.POSSIBLE
)


@lru_cache(maxsize=4096)
def is_credential_name(name: str) -> bool:
    """Return whether the name alone says that its value is a credential."""
    return classify_name(name) in (NameHint.CREDENTIAL, NameHint.AUTH)


def classify_name(name: str) -> NameHint:
    """Return what a name suggests about its value. Of a very long name, only the end counts."""
    return _classify_short_name(name[-MAX_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _classify_short_name(name: str) -> NameHint:
    if name in SHORT_OPTIONS:
        return SHORT_OPTIONS[name]
    if CHINESE_CREDENTIAL.search(name):
        return NameHint.NONE if CHINESE_CURSOR.search(name) else NameHint.CREDENTIAL
    stems = (word if word == "s3" else word.rstrip("0123456789") for word in split_words(name))
    parts = [stem for stem in stems if stem]
    while len(parts) > 1 and parts[-1] in SUFFIXES:
        parts.pop()
    return _classify_words(parts) if parts else NameHint.NONE


def _classify_words(parts: list[str]) -> NameHint:
    """Return the hint of a name that is split into words. The last word counts most."""
    *before, last = parts
    previous = before[-1] if before else ""
    if last in IDENTIFIERS:
        return NameHint.LIKELY if previous in ("secret", "session") and last == "id" else NameHint.IDENTIFIER
    if last == "pubkey" or (last == "key" and previous in PUBLIC_WORDS):
        return NameHint.IDENTIFIER
    is_cursor = previous in CURSOR_WORDS and last in ("token", "tokens", "key")
    if last in DESCRIPTORS or is_cursor or (before and before[0] in SWITCHES):
        return NameHint.NONE
    if last in CREDENTIAL_WORDS or JOINED_CREDENTIAL_WORD.search(last) or parts == ["x", "key"]:
        return NameHint.CREDENTIAL
    if last in ("auth", "authentication"):
        return NameHint.AUTH
    if last in ("key", "keys"):
        if previous in DATA_KEYS:
            return NameHint.POSSIBLE if previous in ("primary", "project") else NameHint.NONE
        return NameHint.LIKELY if KEY_KINDS.isdisjoint(before) else NameHint.CREDENTIAL
    is_mentioned = (
        not CREDENTIAL_WORDS.isdisjoint(before)
        or previous == "auth"
        or ("key" in before and not KEY_KINDS.isdisjoint(before))
    )
    return NameHint.LIKELY if is_mentioned or last in ("ak", "sk", "tokens", "salt") else NameHint.NONE
