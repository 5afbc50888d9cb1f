"""Hatchling's hook, which builds the native part of the Python package with make."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativePart(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("castor has no editable install: see 'make python-package'")
        build = os.environ.get("CASTOR_BUILD", "build")
        jobs = len(os.sched_getaffinity(0))
        settings = [f"BUILD={build}", f"CFFI_PYTHON={sys.executable}"]
        subprocess.run(
            ["make", "-s", f"-j{jobs}", *settings, "python-native"], cwd=self.root, check=True
        )
        for name in ("castor", "libcastor.so.0", "declarations.py"):
            built = Path(self.root, build, "python/castor_mpc/_native", name)
            build_data["force_include"][str(built)] = f"castor_mpc/_native/{name}"
        # Nothing is compiled against Python, so the wheel serves every version.
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
        build_data["pure_python"] = False
