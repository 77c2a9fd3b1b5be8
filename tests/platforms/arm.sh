#!/usr/bin/env bash
# Runs ARM's Python under qemu with the given arguments, such as `-m tests.digests`.
# Needs root on x86-64 Debian the first time, to fetch what it keeps in build/arm.
set -euo pipefail
cd "$(dirname "$0")/../.."
arm=$PWD/build/arm

if [[ ! -e $arm/ready ]]; then
    mkdir -p "$arm"/{apt/lists/partial,apt/archives/partial,root}
    touch "$arm/apt/status"
    # With a state of its own, apt fetches another architecture and leaves this system as it is.
    own=(-qq -o Dir::State::Lists="$arm/apt/lists" -o Dir::State::status="$arm/apt/status"
        -o Dir::Cache="$arm/apt" -o APT::Architecture=arm64 -o APT::Architectures=arm64)
    apt-get "${own[@]}" update
    apt-get "${own[@]}" install -y --download-only --no-install-recommends python3 libstdc++6
    (cd "$arm/apt/archives" && apt-get -qq update && apt-get -qq download qemu-user-static)
    for package in "$arm"/apt/archives/*.deb; do dpkg -x "$package" "$arm/root"; done
    version=$(readlink "$arm/root/usr/bin/python3")
    ${UV:-uv} pip install -q -r pyproject.toml --target "$arm/packages" \
        --python-version "${version#python}" --python-platform aarch64-manylinux_2_28
    touch "$arm/ready"
fi

# qemu's processor has no name that LLVM knows. This one is Graviton 2's and Ampere Altra's.
export NUMBA_CPU_NAME=neoverse-n1 NUMBA_CPU_FEATURES=
export PYTHONHOME=$arm/root/usr PYTHONPATH=$PWD/src:$PWD:$arm/packages
exec "$arm/root/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$arm/root" \
    "$arm/root/usr/bin/python3" "$@"
