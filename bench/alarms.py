"""How often ordinary source code and docs are taken for instructions to the model."""

import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from bench.gateways import HERE
from bench.measuring import Row
from mcpcenter.policy.results.injection import find_injection_phrase

FOLDERS = [Path(sysconfig.get_path("purelib")), HERE.parent / "tests" / "node" / "node_modules"]
SORTS = {
    "source code": ["*.py", "*.js", "*.ts"],
    "English docs": ["*.md", "*.rst", "METADATA"],
    "Chinese message catalogs": ["zh_Han?/*/*.po"],
}


def rows(options: Namespace) -> Iterator[Row]:
    yield ["files of the installed dependencies", "files", "MB", "marked", "rate"]
    for sort, patterns in SORTS.items():
        files = [path for folder in FOLDERS for pattern in patterns for path in folder.rglob(pattern) if path.is_file()]
        marked = sum(bool(find_injection_phrase(path.read_bytes())) for path in files)
        size = round(sum(path.stat().st_size for path in files) / 1e6, 1)
        yield [sort, f"{len(files):,}", size, marked, f"{marked / len(files):.3%}"]
