"""Tests use the product's settings on a temporary data directory. TEST_DATABASE_URL names a PostgreSQL server to use.

Commands that tests start in other processes use the product's settings unchanged.
"""

import atexit
import os
import secrets
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("MCPCENTER_")]:
    del os.environ[name]
os.environ["MCPCENTER_DATA_DIR"] = tempfile.mkdtemp(prefix="mcpcenter-test-")
os.environ["MCPCENTER_DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["MCPCENTER_DATA_DIR"], ignore_errors=True)

from mcpcenter.settings import *  # noqa: E402, F403
from mcpcenter.settings import DATA_DIR, DATABASES, PASSWORD_HASHERS  # noqa: E402

# No test cuts the power, so a commit need not wait for the disk.
_database = DATABASES["default"]
if "sqlite" in _database["ENGINE"]:
    _database["TEST"] = {"NAME": str(DATA_DIR / "center.sqlite3")}
    _database["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    # Tests search the database's files for secrets, and must not find what an earlier test has left in them.
    _database["OPTIONS"]["init_command"] += "; PRAGMA secure_delete=ON"
else:
    _database["TEST"] = {"NAME": f"mcpcenter_test_{secrets.token_hex(4)}"}  # Several runs can share one server.
    _database["OPTIONS"]["options"] += " -c synchronous_commit=off"

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *PASSWORD_HASHERS[1:]]
PUBLIC_URL = "http://127.0.0.1:8000"
# Without this, each center and each of Django's test clients would index all static files when it starts.
WHITENOISE_AUTOREFRESH = True
