#!/bin/sh
# Builds the sdist, and from it a manylinux wheel, into the folder $1. Needs build, auditwheel and
# patchelf beside the `python` on the PATH.
set -eu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python -m build --outdir "$scratch" "$(dirname "$0")/.."
if ! python -m zipfile --list "$scratch"/*.whl | grep -q licenses/Jansson.txt; then
    echo "Jansson's licence was not found: set CMAKE_ARGS=-DJANSSON_NOTICE=FILE" >&2
    exit 1
fi
# This copies Jansson into the wheel, and finds the oldest glibc that will do.
python -m auditwheel repair --wheel-dir "$1" "$scratch"/*.whl
cp "$scratch"/*.tar.gz "$1"
