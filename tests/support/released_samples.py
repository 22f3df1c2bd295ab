"""Tests of upgrades start from a sample of an installation as a release left it."""

import json
import sqlite3
import tarfile
from contextlib import closing, contextmanager

from tests.support import make_sample
from tests.support.installation import POSTGRESQL_URL

FORMAT_1 = make_sample.FOLDER / "0.1.0.dev0.tar.gz"


@contextmanager
def unpack_released_sample(installed, file=FORMAT_1):
    """Unpack a stored sample, and yield its SQLite database so that a test can add rows in the release's own tables.

    The next command upgrades it. When the tests run on PostgreSQL, the data is moved there as the block ends.
    """
    with tarfile.open(file) as packed:
        packed.extractall(installed.data, filter="data")
    with closing(sqlite3.connect(installed.data / "center.sqlite3")) as database, database:
        yield database
    if POSTGRESQL_URL:
        assert "intact" in installed.output("move_to_postgresql")


def read_sample_notes(installed):
    """Return the token, ticket and exported policy that were noted when the sample was made."""
    return json.loads((installed.data / "known.json").read_text())
