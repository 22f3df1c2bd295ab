"""Reading a result that comes in pages."""


def pages_of(host, result):
    pages = [result]
    while ticket := (pages[-1].meta or {}).get("mcpcenter/ticket"):
        pages.append(host.resume(ticket))
    return pages


def content_of(pages):
    return "".join(part.text for page in pages for part in page.content if not part.text.startswith("[MCP Center"))
