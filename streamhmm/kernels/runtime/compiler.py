"""Compiles a routine with numba, to machine code that runs without numba. It owns the flags."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import register_jitable

from streamhmm.kernels.runtime.lowering import CONSTANT_WIDTH, numba_type
from streamhmm.kernels.runtime.primitives import annotations_of

# Kernels neither raise nor allocate, so they need nothing from Python or numba's runtime.
FLAGS = {"error_model": "numpy", "_nrt": False}


def compile_routine(function: Callable[..., None], width: int, symbol: str, machine: Any) -> bytes:
    """An object file that defines `symbol`, a C function. A width of 0 stands for any."""
    name, code = _translate(function)
    module = llvm.parse_assembly(code)
    module.link_in(_entry(module.get_function(name), width, symbol))
    # numba wrote it for this machine, but unoptimised it holds nothing that is this machine's.
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for definition in (*module.functions, *module.global_variables):
        if definition.name != symbol and not definition.is_declaration:
            definition.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The loops are short and vectors already: LLVM's own versions would only add overhead.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = width > 0
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    for needed in module.functions:
        if needed.is_declaration and not needed.name.startswith("llvm."):
            raise TypeError(f"{function.__name__} calls {needed.name}, which is not a kernel")
    return bytes(machine.emit_object(module))


@functools.cache
def _translate(function: Callable[..., None]) -> tuple[str, str]:
    """The name of numba's function, and its LLVM code."""
    arguments = [numba_type(kind) for kind in annotations_of(function).values()]
    with global_compiler_lock, _unoptimised():
        _register_callees(function)
        compiled = numba.cfunc(numba.void(*arguments), **FLAGS)(function)
        return compiled.native_name.removeprefix("cfunc."), compiled.inspect_llvm()


def _entry(body: Any, width: int, symbol: str) -> Any:
    """A C function around numba's, without the wrapper that would report errors to Python."""
    kinds = [str(argument.type) for argument in body.arguments]
    given = ", ".join(f"{kind} %a{number}" for number, kind in enumerate(kinds[2:]))
    return llvm.parse_assembly(f"""
        @{CONSTANT_WIDTH} = constant i64 {width}
        declare i32 @"{body.name}"({", ".join(kinds)})
        define void @"{symbol}"({given}) {{
            %result = alloca ptr
            %error = alloca ptr
            call i32 @"{body.name}"(ptr %result, ptr %error, {given})
            ret void
        }}""")


@contextlib.contextmanager
def _unoptimised() -> Iterator[None]:
    """Leave optimising to `compile_routine`, and the program's own use of numba as it was."""
    cpu_target.target_context.refresh()  # numba sets itself up once, from the settings then
    settings = {"OPT": type(config.OPT)(0), "LOOP_VECTORIZE": 0, "DISABLE_JIT": 0}
    before = {name: getattr(config, name) for name in settings}
    vars(config).update(settings)
    try:
        yield
    finally:
        vars(config).update(before)


@functools.cache
def _register_callees(function: Callable[..., Any]) -> None:
    if hasattr(function, "is_kernel"):
        register_jitable(forceinline=True, no_cfunc_wrapper=True, **FLAGS)(function)
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        if hasattr(callee, "is_kernel"):
            _register_callees(callee)
