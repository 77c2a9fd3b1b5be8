#!/usr/bin/env bash
# Runs Windows' Python under Wine with the given arguments, such as `-m tests.digests`.
# Needs micromamba, and root on x86-64 Debian to install Wine. It keeps its files in build/windows.
set -euo pipefail
cd "$(dirname "$0")/../.."
windows=$PWD/build/windows

if ! command -v wine >/dev/null; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends wine wine64
fi
if [[ ! -e $windows/ready ]]; then
    micromamba create -q -y -p "$windows/python" --platform win-64 -c conda-forge python=3.11
    ${UV:-uv} pip install -q -r pyproject.toml \
        --target "$windows/python/Lib/site-packages" --python-version 3.11 --python-platform windows
    touch "$windows/ready"
fi

# Wine's own C library lacks functions that NumPy calls.
export WINEPREFIX=$windows/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="
export PYTHONPATH="Z:$PWD/src;Z:$PWD" WINEPATH="Z:$windows/python/Library/bin"
# Python cannot use a file as a standard stream under Wine, so it gets pipes.
: | wine "$windows/python/python.exe" "$@" 2>&1 | cat
