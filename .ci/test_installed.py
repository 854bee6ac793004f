"""What only a whole wheel can show. The other scripts here run it where one is installed."""

import compileall
import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import streamhmm
from streamhmm.kernels.runtime import linker, loader
from streamhmm.kernels.runtime.ahead import every_routine
from streamhmm.kernels.runtime.platforms import PLATFORMS

PACKAGE = Path(streamhmm.__file__).parent
PROGRAM = """
import json, streamhmm
from streamhmm import HMM, Gaussian, OnlineEM, Stream
from streamhmm.kernels.runtime.loader import VARIANT
model = HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Gaussian([0, 3], [1, 2]))
found = Stream(model, lag=4, learn=OnlineEM(every=8)).update_many([[0.1], [3.5], [2.0]] * 20)
print(json.dumps([streamhmm.__file__, VARIANT, found.filtered.ravel().tolist()]))
"""


def run(*emulator, **options):
    command = [*emulator, sys.executable, "-c", PROGRAM]
    return json.loads(subprocess.check_output(command, **options))


@pytest.fixture(scope="module")
def usual():
    return run()[2]


def needed_by(name):
    yield metadata.distribution(name)
    for requirement in map(Requirement, metadata.requires(name) or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield from needed_by(requirement.name)


def test_there_is_no_compiler():
    assert not {"numba", "llvmlite"} & {each.name for each in needed_by("streamhmm")}
    assert (util.find_spec("numba"), util.find_spec("llvmlite")) == (None, None)


def test_a_bare_install_is_small():
    files = {file.locate() for each in needed_by("streamhmm") for file in each.files}
    assert 30e6 < sum(file.stat().st_size for file in files if file.suffix != ".pyc") <= 150e6


@pytest.mark.parametrize("variant", PLATFORMS[linker.this_platform()].variants, ids=lambda v: v[0])
def test_no_routine_is_missing(variant):
    library = ctypes.CDLL(str(PACKAGE / "kernels/runtime" / variant.file))
    symbols = [loader.symbol_of(each.function, each.width) for each in every_routine()]
    assert len(symbols) > 100
    assert [symbol for symbol in symbols if not hasattr(library, symbol)] == []


def test_the_variant_is_the_one_that_was_asked_for_or_the_fastest():
    flags = Path("/proc/cpuinfo").read_text().split()
    fastest = "avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "baseline"
    assert run(env={})[1] == fastest
    assert run(env={"STREAMHMM_KERNELS": "baseline"})[1] == "baseline"


if platform.machine() == "x86_64":

    @pytest.mark.parametrize(("model", "variant"), [("Nehalem", "baseline"), ("Haswell", "avx2")])
    def test_an_older_processor_gets_code_that_it_can_run(model, variant, usual, monkeypatch):
        for choice in ("STREAMHMM_KERNELS", "OPENBLAS_CORETYPE"):
            monkeypatch.delenv(choice, raising=False)
        assert run("qemu-x86_64", "-cpu", model)[1:] == [variant, pytest.approx(usual, abs=1e-12)]


def test_bytecode_alone_runs_and_writes_nothing(usual, tmp_path):
    """Permissions would not stop root, so it looks for what was written."""
    package = shutil.copytree(PACKAGE, tmp_path / "streamhmm")
    compileall.compile_dir(package, quiet=1, legacy=True)
    for path in [*package.rglob("*.py"), *package.rglob("__pycache__/*")]:
        path.unlink()
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for path in before:
        path.chmod(0o555)
    file, _, filtered = run(cwd=tmp_path, env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]})
    assert (file, filtered) == (str(package / "__init__.pyc"), pytest.approx(usual, abs=1e-12))
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_the_compile_command_has_nothing_to_do():
    command = [sys.executable, "-m", "streamhmm", "compile"]
    assert "came compiled" in subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
