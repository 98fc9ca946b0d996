#!/usr/bin/env bash
# Installs the last commit as a user would, outside the checkout, and runs the demo from there.
# The git install takes the newest dependencies that pyproject.toml allows, not the pinned ones.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$checkout/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

resolves() {
    "$python" -m uv pip compile --quiet --python "$python" --extra "$1" --constraint "clone/$2" \
        clone/pyproject.toml > /dev/null
}

install_and_run() {
    local name=$1
    shift
    "$python" -m venv "$name"
    "$name/bin/pip" install --quiet "$@"
    "$name/bin/dyetrace" demo --out "$name-run" | tee "$name.txt"
    grep -q "weakest entry" "$name.txt"
}

git clone --quiet "$checkout" clone
# The extras are too large to install here, but each must resolve with the pins that it is used with.
resolves all constraints.txt
resolves dev constraints.txt
resolves inspect tests/inspect_logs/constraints.txt
resolves learned tests/learned/constraints.txt
"$python" -m build --outdir dist clone > /dev/null
install_and_run wheel --constraint clone/constraints.txt "$(echo dist/*.whl)[local]"
# Older pips take no URL without a host.
install_and_run git "dyetrace[local] @ git+file://localhost$checkout"
