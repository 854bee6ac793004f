"""The build and the loader, on one routine. `.ci/wheel-tests` has the whole wheel."""

import ast
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import streamhmm
from streamhmm.kernels.inference.gaps import count_steps
from streamhmm.kernels.runtime import build, linker
from streamhmm.kernels.runtime.ahead import every_routine
from streamhmm.kernels.runtime.language import Routine
from streamhmm.kernels.runtime.loader import symbol_of
from tests.kernels.processes import ONE_KERNEL, RIGHT, refusal, run

PACKAGE = Path(streamhmm.__file__).parent
HERE = linker.this_platform()
NO_COMPILER = "import sys; sys.modules.update(numba=None, llvmlite=None)\n"


def routines_in_the_source():
    """Each one's module and name. It fails at one that a function or a class would make."""
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text("utf-8")
        if "outine" not in text or path.parent == PACKAGE / "kernels/runtime":
            continue
        tree, parts = ast.parse(text), path.relative_to(PACKAGE.parent).with_suffix("").parts
        makers = {
            name.asname or name.name
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for name in node.names
            if name.name in ("routine", "routine_by_width")
        }
        decorators = {
            decorator: node.name
            for node in tree.body
            for decorator in getattr(node, "decorator_list", [])
        }
        for node in ast.walk(tree):
            name = ast.unparse(node) if isinstance(node, ast.Name | ast.Attribute) else ""
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            if name in makers or "language.routine" in name or called.startswith("Routine"):
                assert node in decorators, f"{path}:{node.lineno} must decorate a module's function"
                yield ".".join(parts).removesuffix(".__init__"), decorators[node]


def test_the_build_finds_every_routine_in_the_source():
    found = {(each.function.__module__, each.function.__name__) for each in every_routine()}
    assert len(found) > 100
    assert sorted(found) == sorted(routines_in_the_source())


def test_each_version_has_a_symbol_of_its_own(tmp_path):
    symbols = [symbol_of(each.function, each.width) for each in every_routine()]
    assert len(set(symbols)) == len(symbols)
    with pytest.raises(TypeError, match=r"two routines are named .*count_steps"):
        build.build([count_steps, Routine(count_steps.function)], HERE, tmp_path)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that holds the package, with libraries of one routine."""
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(PACKAGE, folder / "streamhmm")
    program = f"""
from pathlib import Path
from streamhmm.kernels.inference.gaps import count_steps
from streamhmm.kernels.runtime.build import build
result = build([count_steps], {HERE!r}, Path("streamhmm/kernels/runtime"))
"""
    run(program, cwd=folder)
    return folder


def test_a_routine_in_the_library_needs_no_compiler_and_no_cache(installed, tmp_path):
    assert run(NO_COMPILER + ONE_KERNEL, tmp_path / "cache", cwd=installed)[:2] == [RIGHT, []]
    assert not (tmp_path / "cache").exists()


def test_the_library_loads_from_a_zip_archive(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", shutil.make_archive(tmp_path / "all", "zip", installed))
    assert run(NO_COMPILER + ONE_KERNEL, cwd=tmp_path)[0] == RIGHT


def test_another_routine_goes_to_the_compiler_or_says_how_to_get_one(installed):
    program = "from streamhmm.emissions.poisson import score_poisson as s; result = s.address > 0"
    assert run(program, cwd=installed)[0] is True
    message = refusal(NO_COMPILER + program, cwd=installed)
    assert "no machine code for streamhmm.emissions.poisson.score_poisson" in message
    assert "[compiler]" in message


def test_a_variant_can_be_asked_for(installed, monkeypatch):
    program = ONE_KERNEL + "from streamhmm.kernels.runtime.loader import VARIANT\n"
    monkeypatch.setenv("STREAMHMM_KERNELS", "baseline")
    assert run(program + "result.append(VARIANT)", cwd=installed)[0] == [*RIGHT, "baseline"]
    monkeypatch.setenv("STREAMHMM_KERNELS", "fastest")
    assert "is 'fastest', but here it may be" in refusal(program, cwd=installed)


@pytest.mark.parametrize("program", ["from streamhmm import HMM", "import hatch_build"])
def test_32_bits_are_refused_at_import_and_at_the_build(program):
    message = refusal(f"import sys; sys.maxsize = 2**31 - 1; {program}", cwd=PACKAGE.parent)
    assert "needs a 64-bit Python" in message


def backend(call, path, **variables):
    """What a function of the build's backend returns where `path` is the only folder on PATH."""
    return subprocess.run(
        [sys.executable, "-c", f"import hatch_build; print(hatch_build.{call})"],
        cwd=PACKAGE.parent,
        env=os.environ | {"PATH": str(path), **variables},
        capture_output=True,
        text=True,
    )


def test_a_linker_is_asked_of_pypi_only_where_the_system_has_none(tmp_path):
    call = "get_requires_for_build_wheel()"
    assert linker.FROM_PYPI in backend(call, tmp_path).stdout
    (tmp_path / "ld").symlink_to(shutil.which("ld"))
    asked = backend(call, tmp_path).stdout
    assert "numba" in asked
    assert linker.FROM_PYPI not in asked


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_where_nothing_links_and_in_an_editable_install_numba_is_a_dependency(kind, tmp_path):
    (tmp_path / "ld").write_text("#!/bin/sh\necho out of order >&2; exit 1")
    (tmp_path / "ld").chmod(0o755)
    done = backend(f"build_{kind}({str(tmp_path)!r})", tmp_path)
    assert ("out of order, so numba will compile" in done.stderr) == (kind == "wheel")
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        metadata = archive.read(f"streamhmm-{streamhmm.__version__}.dist-info/METADATA").decode()
    always = [line for line in metadata.splitlines() if "extra ==" not in line]
    assert any(line.startswith("Requires-Dist: numba") for line in always)


def test_a_platform_that_was_asked_for_is_built_or_refused(tmp_path):
    call = f"build_wheel({str(tmp_path)!r})"
    assert "there is no linker" in backend(call, tmp_path, STREAMHMM_BUILD_FOR=HERE).stderr
    assert "not one of linux_x86_64" in backend(call, tmp_path, STREAMHMM_BUILD_FOR="pi").stderr
    assert not list(tmp_path.iterdir())
