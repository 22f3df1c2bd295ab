"""These functions read a result that comes in pages."""


def fetch_pages(host, result):
    """Return `result` and all the pages that follow it."""
    pages = [result]
    while ticket := (pages[-1].meta or {}).get("mcpcenter/ticket"):
        pages.append(host.resume(ticket))
    return pages


def join_pages(pages):
    """Return the text of the pages without the center's notices."""
    return "".join(part.text for page in pages for part in page.content if not part.text.startswith("[MCP Center"))
