#!/bin/sh
# Makes an archive that installs with no network, for this Python and system: bundle.sh PYTHON FOLDER
set -eu
python=$1 out=$2 root=$(dirname "$0")/..
platform=$("$python" -c 'import sys, sysconfig; print(f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}")')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/mcpcenter" "$out"
"$python" -m pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$work/mcpcenter/wheels" \
    -r "$root/requirements.txt" pip==26.3.1 "$root"
cp -r "$root/deploy" "$root/docs" "$root"/README*.md "$root/CHANGELOG.md" "$root/deploy/install.sh" "$work/mcpcenter"
echo "$platform" > "$work/mcpcenter/platform"
tar -C "$work" -czf "$out/mcpcenter-$platform.tar.gz" mcpcenter
echo "$out/mcpcenter-$platform.tar.gz"
