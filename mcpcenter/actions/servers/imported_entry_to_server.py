"""This module turns an entry of a host's config file into an unsaved server, and picks its slug."""

import re
from collections.abc import Container
from urllib.parse import urlsplit

from mcpcenter.hosts.server_entries import ServerEntry
from mcpcenter.models import Server
from mcpcenter.models.base import is_storable
from mcpcenter.policy.credentials.references import PLACEHOLDER, SECRET_REFERENCE, is_web_url
from mcpcenter.policy.tools.names_for_hosts import RESERVED_SERVERS, find_free_name, split_words

MAX_SLUG_LENGTH = 20
FILLER_WORDS = {"mcp", "server", "example", "com", "www"}
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def build_server(entry: ServerEntry, taken_slugs: Container[str]) -> Server:
    """Return the server that the entry defines. It is local if it runs on the member's machine."""
    slug = find_free_name(_build_slug_stem(entry), lambda name: name in taken_slugs or name in RESERVED_SERVERS)

    def fill(text: str) -> str:
        return PLACEHOLDER.sub(lambda placeholder: _convert_placeholder(placeholder, entry, slug), text)

    url = fill(entry.url)
    is_loopback = is_web_url(url) and urlsplit(SECRET_REFERENCE.sub("x", url)).hostname in LOOPBACK_HOSTS
    return Server(
        slug=slug,
        title=entry.name[:120],
        description="".join(filter(is_storable, entry.description[:2000])),
        transport=entry.transport,
        url=url,
        command=[fill(word) for word in entry.command],
        headers={name: fill(value) for name, value in entry.headers.items()},
        env={name: fill(value) for name, value in entry.env.items()},
        local=bool(entry.command) or is_loopback,
        enabled=entry.enabled,
    )


def _build_slug_stem(entry: ServerEntry) -> str:
    """Return a slug from the entry's name. A Chinese one gives no letters, so its URL or package is tried next."""
    url_host = re.search(r"://(?:[^/@]*@)?([\w-]+)", entry.url)
    package = next((word for word in entry.command[1:] if not word.startswith(("-", "/"))), "")
    for source in (entry.name.rpartition("/")[2], url_host[1] if url_host else "", package):
        words = [word for word in split_words(source) if word not in FILLER_WORDS]
        if words:
            break
    stem = re.sub(r"^[\d-]+", "", "-".join(words))
    return stem[:MAX_SLUG_LENGTH].rstrip("-") or "server"


def _convert_placeholder(placeholder: re.Match[str], entry: ServerEntry, slug: str) -> str:
    """Return what stands for a host's placeholder: its default, a variable of the member's machine, or a secret."""
    if placeholder["default"] is not None:
        return placeholder["default"]
    name = next(filter(None, placeholder.group("variable", "bare", "opencode", "asked", "blank")))
    if entry.command and not (placeholder["asked"] or placeholder["blank"]):
        return f"${{{name}}}"
    return f"${{secret:{slug}-{'-'.join(split_words(name))}}}"
