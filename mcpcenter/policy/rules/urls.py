"""Whether a URL leads to one of some hosts. One that parsers could read differently never does."""

import re

from mcpcenter.policy.patterns import Patterns
from mcpcenter.policy.rules.violations import RuleCheck, Violation, ViolationCode

URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\])\.?(?::(?P<port>[0-9]{1,5}))?(?:[/?#][^\x00-\x1f]*)?",
    re.IGNORECASE | re.ASCII,
)
HOST_PATTERN = re.compile(r"(?:[a-z0-9_*.-]+|\[[0-9a-f:]+\])(?::[0-9]+)?")
NUMERIC = re.compile(r"[0-9*][0-9*.:]*")


def on_hosts(hosts: list[str]) -> RuleCheck:
    patterns = [host.lower().encode("idna").decode().rstrip(".") for host in hosts]
    if odd := [pattern for pattern in patterns if not HOST_PATTERN.fullmatch(pattern)]:
        raise ValueError(odd[0])
    # `10.0.*` means addresses, and must not let in `10.0.example.com`.
    any_host, names = (
        Patterns(patterns),
        Patterns(p for p in patterns if not NUMERIC.fullmatch(p) or p.partition(":")[0] == "*"),
    )

    def check(text: str) -> Violation | None:
        url = URL.fullmatch(text)
        if url is None:
            return Violation(ViolationCode.NOT_A_URL)
        host, port = url["host"].lower(), url["port"] or (443 if url["scheme"].lower() == "https" else 80)
        allowed = any_host if re.fullmatch(r"(?:(?:0|[1-9][0-9]{0,2})\.){3}(?:0|[1-9][0-9]{0,2})", host) else names
        return (
            None
            if host in allowed or f"{host}:{port}" in allowed
            else Violation(ViolationCode.WRONG_HOST, ", ".join(hosts))
        )

    return check
