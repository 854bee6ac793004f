"""The build: hatchling's, with the kernels compiled into the wheel. See docs/install.md.

This file is both the backend, which asks for the tools that a wheel needs, and hatchling's hook.
"""

import os
import sys
import tempfile
import tomllib
from pathlib import Path

from hatchling.build import (  # noqa: F401  (no prepare_metadata: only a build knows if it linked)
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
)
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

try:
    from streamhmm.kernels.runtime import linker
    from streamhmm.kernels.runtime.platforms import PLATFORMS
except ImportError as refusal:  # of 32 bits
    sys.exit(str(refusal))

PROJECT = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text("utf-8"))["project"]
COMPILER = PROJECT["optional-dependencies"]["compiler"]
ASKED = os.environ.get("STREAMHMM_BUILD_FOR")
if ASKED and ASKED not in (known := [*PLATFORMS, "any"]):
    sys.exit(f"STREAMHMM_BUILD_FOR is {ASKED!r}, not one of {', '.join(known)}")
TAG = ASKED or linker.this_platform() or "any"


def get_requires_for_build_wheel(config_settings=None):
    if TAG == "any":
        return []
    needs_linker = TAG.startswith("linux") and not linker.linkers(TAG)
    # The package's own dependencies too, since its modules are imported to find their routines.
    return [*PROJECT["dependencies"], *COMPILER, *[linker.FROM_PYPI] * needs_linker]


class Kernels(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        if version != "editable" and TAG != "any" and self.compile(Path(self.scratch.name)):
            build_data["force_include"][self.scratch.name] = "streamhmm/kernels/runtime"
            build_data.update(tag=f"py3-none-{TAG}", pure_python=False)
        else:
            build_data["dependencies"] += COMPILER

    def compile(self, folder):
        """Whether it could."""
        from streamhmm.kernels.runtime.ahead import every_routine
        from streamhmm.kernels.runtime.build import LinkError, build

        try:
            build(every_routine(), TAG, folder)
        except LinkError as error:
            if ASKED:
                sys.exit(f"no wheel for {TAG}: {error}")
            self.app.display_warning(f"{error}, so numba will compile the kernels at first use")
            return False
        return True

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
