"""Finds a linker for a platform. A build asks before it has installed anything."""

from __future__ import annotations

import platform
import shutil
import sys
from importlib.util import find_spec

from streamhmm.kernels.runtime.platforms import PLATFORMS

FROM_PYPI = "ziglang>=0.13"  # which holds LLVM's linker, for every processor


def this_platform() -> str | None:
    system = {"linux": "linux", "darwin": "macosx_11_0"}.get(sys.platform)
    tag = f"{system}_{platform.machine()}"
    return tag if tag in PLATFORMS else None


def linkers(tag: str) -> list[list[str]]:
    """Commands that may make a library of object files, the system's first.

    On Linux it names no other library: the little that it needs of C's, Python has loaded.
    """
    native = tag == this_platform()
    if not tag.startswith("linux"):
        driver = ["cc", "-shared", "-mmacosx-version-min=11.0"]
        return [driver] if native and shutil.which("cc") else []
    gnu = "ld" if native else f"{tag.removeprefix('linux_')}-linux-gnu-ld"
    found = [[name] for name in (gnu, "ld.lld") if shutil.which(name)]
    if find_spec("ziglang"):
        found.append([sys.executable, "-m", "ziglang", "ld.lld"])
    return [[*command, "-shared", "-s", "-z", "noexecstack"] for command in found]
