"""This measures how often ordinary source code and docs are mistaken for instructions to the model."""

import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from bench.measuring import Row
from bench.processes import BENCH_DIR
from mcpcenter.policy.results.injection import find_injection_phrase

FOLDERS = [Path(sysconfig.get_path("purelib")), BENCH_DIR.parent / "tests" / "node" / "node_modules"]
FILE_TYPES = {
    "source code": ["*.py", "*.js", "*.ts"],
    "English docs": ["*.md", "*.rst", "METADATA"],
    "Chinese message catalogs": ["zh_Han?/*/*.po"],
}


def _list_files(patterns: list[str]) -> list[Path]:
    files: list[Path] = []
    for folder, pattern in product(FOLDERS, patterns):
        files += filter(Path.is_file, folder.rglob(pattern))
    return files


def measure(options: Namespace) -> Iterator[Row]:
    yield ["files of the installed dependencies", "files", "MB", "marked", "rate"]
    for file_type, patterns in FILE_TYPES.items():
        files = _list_files(patterns)
        marked = sum(bool(find_injection_phrase(path.read_bytes())) for path in files)
        size = round(sum(path.stat().st_size for path in files) / 1e6, 1)
        yield [file_type, f"{len(files):,}", size, marked, f"{marked / len(files):.3%}"]
