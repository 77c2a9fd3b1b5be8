"""Puts into a wheel the kernel packs that `build_wheel.py` has compiled, if it has."""

import os

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelPacks(BuildHookInterface):
    def initialize(self, version, build_data):
        if packs := os.environ.get("HORNBEAM_PACKS"):
            build_data["force_include"][packs] = "hornbeam/runtime/packs"
            # Machine code serves one Python, one system and one version of its compiler.
            build_data["dependencies"] += os.environ["HORNBEAM_PINS"].split()
            build_data["pure_python"], build_data["infer_tag"] = False, True
