"""Compiled kernels are kept on disk, and nothing that befalls them there gives a wrong result."""

import compileall
import hashlib
import inspect
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import streamhmm
from streamhmm.kernels.runtime import cache
from streamhmm.kernels.runtime.ahead import every_routine
from streamhmm.kernels.runtime.language import annotations_of
from tests.kernels.processes import ONE_KERNEL, RIGHT, run

EVERY_KERNEL = """
import numpy as np
from streamhmm import *
means = [[0.0, 1], [3, 4]]
emission = Product([
    Gaussian(means, 1), Gaussian(means, covariances=[np.eye(2)] * 2), StudentT(means, 1),
    Poisson([1, 5]), Bernoulli([0.1, 0.9]), Autoregressive(means, 1, 0.5),
    GaussianMixture([[0.5, 0.5]] * 2, means, 1), LogLikelihoods(2),
])
result, times = [], np.arange(60) * 1.4
for stay in (0.9, 1.0):
    model = HMM([0.5, 0.5], [[0.9, 0.1], [1 - stay, stay]], emission, interval=1)
    X = model.sample(60, rng=0)[1]
    result.append(model.forward_backward(X, times=times).log_likelihood)
    model.viterbi(X), model.sample_posterior(X, 1), model.forecast(X, 1), model.filter(X, beam=0.1)
    for lag in (1, 40):
        fleet = Fleet(model, lag=lag, learn=OnlineEM(every=8), viterbi=8)
        fleet.update_many([0] * 60, X, times)
        result.append(Fleet.restore(fleet.snapshot()).pending(0).tolist())
"""


def test_a_warm_process_compiles_nothing_and_loads_no_numba():
    result, _, _ = run(EVERY_KERNEL)
    assert run(EVERY_KERNEL) == [result, [], False]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache") / "not yet" / "made"
    assert run(ONE_KERNEL, folder) == [RIGHT, ["count_steps"], True]
    return folder


@pytest.mark.parametrize(
    "damage",
    [lambda code: b"", lambda code: code[:-99] + bytes(99 * [1])],
    ids=["empty", "changed"],
)
def test_a_damaged_file_is_replaced(damage, filled, tmp_path):
    (file,) = shutil.copytree(filled, tmp_path / "cache").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert run(ONE_KERNEL, file.parent) == [RIGHT, ["count_steps"], True]
    assert run(ONE_KERNEL, file.parent) == [RIGHT, [], False]


def test_without_a_folder_to_write_in_it_still_runs(tmp_path):
    (tmp_path / "a file").touch()  # unlike a permission, this stops root too
    assert run(ONE_KERNEL, tmp_path / "a file" / "cache")[0] == RIGHT


def test_an_edit_to_a_callee_in_another_file_is_not_missed(filled, tmp_path):
    package = shutil.copytree(Path(streamhmm.__file__).parent, tmp_path / "streamhmm")
    assert run(ONE_KERNEL, filled, cwd=tmp_path)[1] == []
    with (package / "kernels/arithmetic.py").open("a") as source:
        source.write("# edited\n")
    assert run(ONE_KERNEL, filled, cwd=tmp_path)[1] == ["count_steps"]


COMPILE = """
import contextlib, io, os
from streamhmm.cli.main import main
opened = set()
sys.addaudithook(lambda event, details: event == "open" and opened.add(str(details[0])))
with contextlib.redirect_stderr(io.StringIO()):
    assert main(["compile"]) == 0
result = [path for path in opened if os.path.dirname(path) == str(cache.folder())]
"""


@pytest.mark.slow
def test_the_compile_command_leaves_nothing_to_compile(tmp_path):
    """To save a minute, the new cache gets what the command itself looked up in the usual one."""
    for path in map(Path, run(COMPILE)[0]):
        if path.exists() and not path.name.startswith("count_steps"):
            shutil.copy(path, tmp_path)
    assert run(COMPILE, tmp_path)[1] == ["count_steps"]
    widest = EVERY_KERNEL + "fit(np.arange(400.0) % 20, 20, emission='gaussian', max_iterations=1)"
    assert run(widest, tmp_path)[1:] == [[], False]


def test_the_compile_command_fails_where_it_cannot_write(tmp_path):
    command = [sys.executable, "-m", "streamhmm", "compile"]
    (tmp_path / "a file").touch()
    environment = os.environ | {"STREAMHMM_CACHE_DIR": str(tmp_path / "a file" / "cache")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 1
    assert "a file" in done.stderr


def test_a_processor_with_narrower_vectors_gives_the_same_results(monkeypatch):
    program = """
from benchmarks.workloads import model_of, readings_of
model = model_of(20, 3)
result = model.smooth(readings_of(model, 50)).ravel().tolist()
"""
    expected = run(program)[0]
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert run(program)[0] == pytest.approx(expected, abs=1e-12)


def test_it_runs_from_a_zip_archive(tmp_path, monkeypatch):
    root = Path(streamhmm.__file__).parent.parent
    monkeypatch.setenv(
        "PYTHONPATH", shutil.make_archive(tmp_path / "all", "zip", root, "streamhmm")
    )
    where = "import streamhmm; assert '.zip' in streamhmm.__file__"
    assert run(ONE_KERNEL + where, cwd=tmp_path)[0] == RIGHT


@pytest.mark.slow
def test_it_runs_from_bytecode_alone_and_notices_an_upgrade(tmp_path):
    def install(addition):
        package, caches = tmp_path / "streamhmm", shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(streamhmm.__file__).parent, package, ignore=caches, dirs_exist_ok=True)
        with (package / "kernels/arithmetic.py").open("a") as source:
            source.write(addition)
        compileall.compile_dir(package, quiet=1, legacy=True)
        for source in package.rglob("*.py"):
            source.unlink()

    program = ONE_KERNEL + "import streamhmm; assert streamhmm.__file__.endswith('.pyc')"
    install("")
    assert run(program, tmp_path / "cache", cwd=tmp_path) == [RIGHT, ["count_steps"], True]
    assert run(program, tmp_path / "cache", cwd=tmp_path) == [RIGHT, [], False]
    install("ADDED = 1\n")
    assert run(program, tmp_path / "cache", cwd=tmp_path)[1] == ["count_steps"]


def test_a_child_forked_during_a_compilation_does_not_wait_for_it(tmp_path):
    program = """
import os, signal, threading, warnings
import numpy as np
from streamhmm.model.times import steps_of
warnings.simplefilter("ignore")
begun = threading.Event()
cache.on_compile.append(lambda name: begun.set())
threading.Thread(target=steps_of, args=(np.zeros(2), 1.0)).start()
begun.wait()
if not (child := os.fork()):
    signal.alarm(60)
    os._exit(int(steps_of(np.array([0.0, 5]), 1.0)[1]))
result = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""
    assert run(program, tmp_path)[0] == 5


@pytest.mark.parametrize("loosened", ["folder", "file"])
@pytest.mark.parametrize("how", ["group", "others", "owner"])
def test_code_that_another_user_could_have_written_is_not_read(
    loosened, how, tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("STREAMHMM_CACHE_DIR", str(tmp_path))
    (file := tmp_path / "symbol").write_bytes(hashlib.sha256(b"code").digest() + b"code")
    file.chmod(0o644)
    assert cache._read("symbol") == b"code"
    path = file if loosened == "file" else tmp_path
    if how != "owner":
        path.chmod(0o775 if how == "group" else 0o757)
    elif os.geteuid() == 0:
        os.chown(path, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        loosened = "folder"
    assert cache._read("symbol") is None
    assert (f"other users may write to {tmp_path}" in caplog.text) == (loosened == "folder")


@pytest.mark.slow
def test_under_a_loose_umask_the_cache_is_still_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.delenv("STREAMHMM_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "streamhmm").mkdir()
    (tmp_path / "streamhmm").chmod(0o777)
    assert run(ONE_KERNEL, umask=0)[1] == ["count_steps"]
    assert run(ONE_KERNEL, umask=0) == [RIGHT, [], False]
    assert sorted(path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")) == [0o644, 0o755]


def test_a_fingerprint_covers_every_module_that_its_routine_takes_anything_from():
    def homes(function, seen):
        """Of the functions, structs and modules that it names, and that its callees name."""
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        for value in [function, *named, *annotations_of(function).values()]:
            home = inspect.getmodule(value)
            if home and home.__name__.startswith("streamhmm."):
                yield Path(home.__file__)
            if hasattr(value, "is_kernel") and value not in seen:
                seen.add(value)
                yield from homes(value, seen)

    routines = every_routine()
    assert len(routines) > 100
    for function in {routine.function for routine in routines}:
        assert set(homes(function, set())) <= cache.sources(function.__module__)


@pytest.mark.parametrize(
    "line",
    [
        "from streamhmm.kernels import grouping",
        "from streamhmm.kernels import (\n    block,\n    grouping as g,\n)",
        "import streamhmm.kernels.grouping as g",
    ],
)
def test_a_fingerprint_follows_any_form_of_import(line, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(line)
    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(__file__=tmp_path / "mine.py"))
    assert {"grouping.py", "lowering.py"} <= {path.name for path in cache.sources("mine")}
