"""This module packs the client into one zip file that Python can run."""

import io
import zipfile
from functools import cache
from importlib import metadata
from pathlib import Path

import tomlkit
from django.conf import settings

MAIN_TEMPLATE = """import sys

if sys.version_info < (3, 11):
    sys.exit("The MCP Center client needs Python 3.11 or later.")
from mcpcenter.client.cli import main

main({center!r})
"""


def build_client_archive() -> bytes:
    """Return the client's zip file, with this center's address built in."""
    return _build_archive(settings.PUBLIC_URL)


@cache
def _build_archive(center_url: str) -> bytes:
    sources = {"__main__.py": MAIN_TEMPLATE.format(center=center_url).encode(), "mcpcenter/__init__.py": b""}
    folders = {f"mcpcenter/{name}": settings.PACKAGE_DIR / name for name in ("client", "hosts")}
    for name, folder in (folders | {"tomlkit": Path(tomlkit.__file__).parent}).items():
        sources |= {f"{name}/{file.name}": file.read_bytes() for file in sorted(folder.glob("*.py"))}
    licences = [file for file in metadata.files("tomlkit") or () if file.name == "LICENSE"]
    sources |= {f"tomlkit/{file.name}": file.read_binary() for file in licences}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, content in sources.items():
            bundle.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
