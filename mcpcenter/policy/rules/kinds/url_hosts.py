"""A `url_hosts` rule passes a URL on one of its hosts. A URL that parsers could read differently never passes."""

import re

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.rule_kind import RuleKind, Setting
from mcpcenter.policy.rules.violations import RuleCheck, Violation
from mcpcenter.policy.translation import gettext_noop

NOT_A_URL = "not_a_url"
WRONG_HOST = "wrong_host"

URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])\.?"
    r"(?::(?P<port>[0-9]{1,5}))?(?:[/?#][^\x00-\x1f]*)?",
    re.IGNORECASE | re.ASCII,
)
HOST_PATTERN = re.compile(r"(?:[a-z0-9_*.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?")
NUMERIC_PATTERN = re.compile(r"[0-9*][0-9*.:]*")
IPV4_ADDRESS = re.compile(r"(?:(?:0|[1-9][0-9]{0,2})\.){3}(?:0|[1-9][0-9]{0,2})")
DEFAULT_PORTS = {"http": 80, "https": 443}


def _applies_to_names(pattern: str) -> bool:
    """Return whether a pattern may match host names. `10.0.*` means addresses, and not `10.0.example.com`."""
    return not NUMERIC_PATTERN.fullmatch(pattern) or pattern.partition(":")[0] == "*"


def _build_check(hosts: list[str]) -> RuleCheck:
    patterns = [host.lower().encode("idna").decode().rstrip(".") for host in hosts]
    for pattern in patterns:
        if not HOST_PATTERN.fullmatch(pattern):
            raise ValueError(pattern)
    allowed_addresses = Patterns(patterns)
    allowed_names = Patterns(filter(_applies_to_names, patterns))

    def check(text: str) -> Violation | None:
        url = URL.fullmatch(text)
        if url is None:
            return Violation(NOT_A_URL)
        host = url["host"].lower()
        port = url["port"] or DEFAULT_PORTS[url["scheme"].lower()]
        allowed = allowed_addresses if IPV4_ADDRESS.fullmatch(host) else allowed_names
        if host in allowed or f"{host}:{port}" in allowed:
            return None
        return Violation(WRONG_HOST, ", ".join(hosts))

    return check


KIND = RuleKind(
    name="url_hosts",
    label=gettext_noop("A URL on certain hosts"),
    settings={
        "hosts": Setting(list[str], gettext_noop("Hosts"), gettext_noop("Such as *.example.com or example.com:8443."))
    },
    build_check=_build_check,
    messages={
        NOT_A_URL: gettext_noop(
            '"%(argument)s" must be a plain http:// or https:// URL, with no user name and an ASCII host.'
        ),
        WRONG_HOST: gettext_noop('"%(argument)s" must be a URL on %(detail)s.'),
    },
    position=30,
)
