"""Reading a result that comes in pages."""


def fetch_pages(host, result):
    pages = [result]
    while ticket := (pages[-1].meta or {}).get("mcpcenter/ticket"):
        pages.append(host.resume(ticket))
    return pages


def join_pages(pages):
    return "".join(part.text for page in pages for part in page.content if not part.text.startswith("[MCP Center"))
