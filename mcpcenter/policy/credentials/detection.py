"""This module decides whether one value is a credential, by its own form and by its name."""

import re

from mcpcenter.policy.credentials.name_hints import NameHint, classify_name, make_word_set
from mcpcenter.policy.tools.names_for_hosts import split_words

# Only this much of a value is measured. Known tokens are looked for in all of it.
MAX_MEASURED_LENGTH = 512
KNOWN_TOKEN = re.compile(
    r"(?<![\w-])(?:"
    r"(?:gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt|sa|c)[-_]|xox[a-z]-|xapp-|sk[-_]|rk_(?:live|test)_|whsec_|npm_"
    r"|pypi-|hf_|ntn_|secret_|lin_api_|sbp_|sb_secret_|shp(?:at|ss|ca)_|do[por]_v1_|dckr_pat_|figd_|tvly-|pplx-|gsk_"
    r"|xai-|r8_|sntry[su]_|phx_|PMAK-|NRAK-|ATATT|hvs\.|SG\.|ya29\.|GOCSPX-|AIza|mcpc_|AGE-SECRET-KEY-)"
    r"(?=[\w.-]{0,64}?[A-Z0-9])[\w.-]{16}"
    r"|(?:AKIA|ASIA|LTAI|AKID)[A-Za-z0-9]{12}"
    r"|eyJ[\w-]{8,}+\.[\w-]{2,}+\."
    r"|\d{8,10}:AA[\w-]{30}"
    r")|PRIVATE KEY(?: BLOCK)?-----",
    re.ASCII,
)
PUBLIC_VALUE = re.compile(
    r"(?:ssh-(?:rsa|ed25519|dss) |ecdsa-sha2-|-----BEGIN (?:\w+ )?(?:PUBLIC KEY|CERTIFICATE)|pk[-_]|age1|sha\d+[:-]"
    r"|(?:0x)?[0-9a-f]{40}\Z|0x[0-9a-fA-F]{40}\Z|arn:)"
)
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)[/\\].*|/[\w.@ -]+/[\w.@ /-]*")
# No password looks like these by chance: a usual folder, a usual kind of file, or plain words below a relative start.
CERTAIN_PATH = re.compile(
    r"/(?:etc|run|var|opt|srv|mnt|usr|tmp|root|home|Users|Volumes|app|data|config|certs|keys|secrets?|vault|workspace)"
    r"(?:/[\w.@ /-]*)?|[A-Za-z]:\\(?:Users|ProgramData)\\.*"
    r"|(?:~|\.{1,2}|[A-Za-z]:)(?:[/\\][A-Z]?[a-z._-][a-z\d._-]*+)+[/\\]?"
    r"|(?:(?:~|[A-Za-z]:)?[/\\][\w.@ /\\-]*|[\w./\\-]+)"
    r"\.(?:json|ya?ml|toml|pem|key|p8|p12|crt|txt|env|[cm]?js|ts|py|jar|sh|exe|db|sqlite3?)"
    r"|(?:.*[/\\])?id_(?:rsa|dsa|ecdsa|ed25519)(?:[._-][a-z\d]+)*"
)
WORKING_FOLDER = re.compile(r"(?:/[a-z][a-z._-]*+)*/?")
ORDINARY_OPTION = re.compile(r"--[a-z]++\d?(?:[._-][a-z]++\d?|[A-Z][a-z]++)*|-[A-Za-z]|/[cCkK]")
HOST_OR_PACKAGE = re.compile(
    r"(?:[\w.+-]+@)?(?:[a-z0-9_-]+\.)+[a-z]{2,12}(?:[:/].*)?"
    r"|(?:@[\w.-]+/)?[\w.\[\],-]+(?:@|[=~>]=)(?:[\^~v]?\d+\.[\w.+-]+|latest|next)|@[a-z][\w.-]*/[\w.-]+"
    r"|[a-z][\w./-]*(?::(?:latest|v?\d[\w.-]*)|@sha256:\w+)|(?:github|npm):.*"
)
# The shell or the host fills these in: $TOKEN, %TOKEN%, $env:TOKEN and $(command).
EXPANSION = re.compile(r"\$[A-Z_][A-Z\d_]*|%\w+%|\$env:\w+|\$\(.*|`.*`")
# A language model's special tokens, such as </s>, <|im_end|> and [CLS].
MODEL_MARKER = re.compile(r"</?[a-z_]{1,16}>|<\|\w{1,24}\|>|\[/?[A-Z]{3,6}\]")
SWITCH_VALUES = make_word_set("true false yes no on off none null nil 0 1 enabled disabled auto required optional")
AUTH_METHODS = SWITCH_VALUES | make_word_set(
    "oauth oauth2 oidc openid saml sso basic bearer token api key apikey pat jwt iam ldap kerberos ntlm digest mtls "
    "tls cert certificate password anonymous default interactive browser device code client credentials azure azcli "
    "cli ad entra aws gcp google github adc env envvar managed identity service account principal windows sql header "
    "noauth auth local user session cookie integrated externalbrowser keypair sigv4 scram sha 256 plain trust"
)
PASSWORD_WORDS = re.compile(r"s[e3]cr[e3]t|passw|p@ss", re.IGNORECASE)
ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]{20,}")
HEX = re.compile(r"(?=\d*[a-f])[0-9a-f]{32,}", re.IGNORECASE)
BASE64_RUN = re.compile(r"[A-Za-z0-9+/_~-]{28,}")
WORD_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def is_credential(name: str, value: str) -> bool:
    """Return whether the value of the header, variable or option `name` is a credential."""
    if KNOWN_TOKEN.search(value):
        return True
    hint = classify_name(name)
    start = value[:MAX_MEASURED_LENGTH].strip()
    if not start or start.lower() in SWITCH_VALUES or EXPANSION.fullmatch(start) or _is_path(name, start):
        return False
    if name.startswith("-") and ORDINARY_OPTION.fullmatch(start):  # The option before it is a switch.
        return False
    if name.lower().endswith("token") and MODEL_MARKER.fullmatch(start):
        return False
    if hint is NameHint.CREDENTIAL:
        return True
    if hint is NameHint.AUTH:
        return not AUTH_METHODS.issuperset(split_words(start))
    if hint is NameHint.IDENTIFIER or HOST_OR_PACKAGE.fullmatch(start):
        return False
    if hint is NameHint.LIKELY:
        return not start.startswith(("ssh-", "-----BEGIN", "pk_", "pk-")) and _is_unlike_a_word(start)
    if hint is NameHint.POSSIBLE and _is_like_a_password(start):
        return True
    return not PUBLIC_VALUE.match(start) and " " not in start and is_random(start)


def is_random(text: str) -> bool:
    """Return whether the text has a long run that changes between digits, capitals and small letters as no words do."""
    text = UUID.sub("", text[:MAX_MEASURED_LENGTH])
    if any(HEX.fullmatch(run) or _measure_mean_piece_length(run) < 3.4 for run in ALPHANUMERIC_RUN.findall(text)):
        return True
    return any(_is_random_base64(run) for run in BASE64_RUN.findall(text))


def _is_random_base64(run: str) -> bool:
    has_few_separators = len(re.findall("[/_-]", run)) <= 4
    return has_few_separators and _has_both_cases_and_digits(run) and _measure_mean_piece_length(run) < 2.8


def _measure_mean_piece_length(run: str) -> float:
    """Return the mean length of the words and numbers in a run. Random text has very short ones."""
    return len(run) / len(WORD_PIECE.findall(run))


def _has_both_cases_and_digits(text: str) -> bool:
    return all(re.search(kind, text) for kind in ("[a-z]", "[A-Z]", r"\d"))


def _is_path(name: str, text: str) -> bool:
    """Return whether the text is a path. A password or a base64 key can begin with a slash too."""
    if CERTAIN_PATH.fullmatch(text) or (name == "PWD" and WORKING_FOLDER.fullmatch(text)):
        return True
    if classify_name(name) is NameHint.CREDENTIAL:
        return False
    return bool(PATH.fullmatch(text)) and not (BASE64_RUN.fullmatch(text) and is_random(text))


def _is_like_a_password(text: str) -> bool:
    """Return whether the text mixes kinds of characters as passwords do, or spells a word such as "secret"."""
    has_symbol = re.search(r"[!#$%^&*?]", text) and re.search("[A-Za-z]", text)
    is_mixed = len(text) >= 8 and (_has_both_cases_and_digits(text) or has_symbol)
    return " " not in text and bool(is_mixed or PASSWORD_WORDS.search(text))


def _is_unlike_a_word(text: str) -> bool:
    """Return whether the text is too irregular to be an ordinary word, name or setting."""
    has_digits = len(text) >= 6 and re.search(r"\d", text) and re.search("[A-Za-z]", text) and " " not in text
    is_one_long_run = re.fullmatch(r"\d{12,}|[a-z]{20,}|[A-Z]{20,}", text)
    is_jumbled = re.fullmatch("[A-Za-z]{10,}", text) and _measure_mean_piece_length(text) < 2.6
    return bool(has_digits or is_one_long_run or is_jumbled) or _is_like_a_password(text) or is_random(text)
