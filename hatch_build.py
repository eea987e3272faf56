"""Compiles covey's CPU kernels as it is installed. Without a compiler, it is installed without."""

import runpy
import sysconfig
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Kernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        builder = runpy.run_path(str(Path(self.root, "src/covey/nn/kernels/build.py")))
        library = builder["library_path"]()
        try:
            builder["build"](library)
        except (OSError, CalledProcessError) as error:
            self.app.display_warning(f"covey will be slower, without its kernels: {error}")
            return
        # It doesn't use Python's C interface, so one wheel serves every Python.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data |= {"pure_python": False, "tag": f"py3-none-{platform}"}
        build_data["artifacts"].append(library.relative_to(self.root).as_posix())
