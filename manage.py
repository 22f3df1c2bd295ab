#!/usr/bin/env python3
"""The `mcpcenter` command for a checkout, which keeps its data in ./data."""

import os
from pathlib import Path

from mcpcenter.cli import main

if __name__ == "__main__":
    os.environ.setdefault("MCPCENTER_DATA_DIR", str(Path(__file__).resolve().parent / "data"))
    main()
