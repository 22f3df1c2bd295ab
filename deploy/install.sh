#!/bin/sh
# Installs MCP Center from this bundle, with no network: ./install.sh [FOLDER]
set -eu
here=$(dirname "$0") target=${1:-/opt/mcpcenter} python=${PYTHON:-python3}
made_for=$(cat "$here/platform")
found=$("$python" -c 'import sys, sysconfig; print(f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}")')
if [ "$found" != "$made_for" ]; then
    echo "This bundle is for $made_for, and $python is $found. Set PYTHON, or make a bundle with that Python." >&2
    exit 1
fi
# Debian's Python comes without pip, so the bundle brings its own.
"$python" -m venv --without-pip "$target"
"$target/bin/python" "$(ls "$here"/wheels/pip-*.whl)/pip" install --quiet --no-index --no-deps "$here"/wheels/*.whl
echo "Installed. Start it with $target/bin/mcpcenter serve"
