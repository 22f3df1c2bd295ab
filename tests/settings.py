"""The product's settings, on a throw-away data directory. TEST_DATABASE_URL names a PostgreSQL to use."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("MCPCENTER_")]:
    del os.environ[name]
os.environ["MCPCENTER_DATA_DIR"] = tempfile.mkdtemp(prefix="mcpcenter-test-")
os.environ["MCPCENTER_DATABASE_URL"] = os.environ.get("TEST_DATABASE_URL", "")
atexit.register(shutil.rmtree, os.environ["MCPCENTER_DATA_DIR"], ignore_errors=True)

from mcpcenter.settings import *  # noqa: E402, F403
from mcpcenter.settings import DATA_DIR, DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "center.sqlite3")}
    # Tests search the database's files for secrets, and must not find what an earlier test has left in them.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA secure_delete=ON"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher", *PASSWORD_HASHERS[1:]]  # noqa: F405
PUBLIC_URL = "http://127.0.0.1:8000"
