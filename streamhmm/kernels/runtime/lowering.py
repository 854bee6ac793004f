"""Teaches numba the types and operations that `primitives.py` declares."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.types.misc import VarArg
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, models, register_model

from streamhmm.kernels.runtime import primitives
from streamhmm.kernels.runtime.primitives import (
    BYTES_AT_ONCE,
    EXPONENT_BIAS,
    LANES,
    MANTISSA_BITS,
    ROUNDER,
    SPAN,
    annotations_of,
)

DOUBLE, WORD, INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR, WORDS = ir.VectorType(DOUBLE, LANES), ir.VectorType(WORD, LANES)
BYTE = ir.IntType(8)
ADDRESS, BYTE_VECTOR = BYTE.as_pointer(), ir.VectorType(BYTE, BYTES_AT_ONCE)
VECTORS: dict[type, Any] = {
    primitives.Lanes: VECTOR,
    primitives.Span: ir.VectorType(DOUBLE, SPAN),
    primitives.Mask: ir.VectorType(ir.IntType(1), LANES),
    primitives.SpanMask: ir.VectorType(ir.IntType(1), SPAN),
}
CONSTANT_WIDTH = "streamhmm_width"
BITS_OF_ONE, BITS_OF_TWO_TO_52 = EXPONENT_BIAS << 52, (EXPONENT_BIAS + 52) << 52


class Declared(types.Type):
    """numba's name for one of the language's classes."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__name__}")


@register_model(Declared)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, declared: Declared) -> None:
        super().__init__(manager, declared, VECTORS.get(declared.kind, ADDRESS))


def numba_type(kind: type) -> Any:
    return types.int64 if kind is int else types.float64 if kind is float else Declared(kind)


LANES_TYPE, MASK_TYPE = Declared(primitives.Lanes), Declared(primitives.Mask)
SPAN_TYPE = Declared(primitives.Span)
FLOATS, INTS, FLAGS = (
    Declared(primitives.Floats),
    Declared(primitives.Ints),
    Declared(primitives.Flags),
)
BYTES = Declared(primitives.Bytes)
ELEMENTS = {FLOATS: types.float64, INTS: types.int64, FLAGS: types.uint8, BYTES: types.int64}


def define(function: Any, result: Any, *parameters: Any) -> Callable[[Any], None]:
    """Give `function` one signature, and the code that the decorated builder emits for it."""

    def accepts(parameter: Any, argument: Any) -> bool:
        if isinstance(argument, types.Number | types.Boolean):
            whole = isinstance(parameter, types.Integer) and not isinstance(argument, types.Float)
            return whole or parameter in (types.float64, LANES_TYPE, SPAN_TYPE)
        return bool(argument == parameter)

    # Numbers alone keep their operators, and make lanes rather than spans.
    takes_numbers = function.__module__ == primitives.__name__ and SPAN_TYPE not in parameters

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: object) -> Any:
            if len(arguments) != len(parameters) or not all(map(accepts, parameters, arguments)):
                return None
            if not (takes_numbers or any(isinstance(each, Declared) for each in arguments)):
                return None
            return signature(result, *parameters)

    def register(emit: Any) -> None:
        templates.infer_global(function, types.Function(Template))

        @lower_builtin(function, *parameters)  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            value = emit(builder, *arguments)
            return context.get_dummy_value() if result is types.none else value

    return register


def _splat(builder: Any, value: Any, vector: Any = VECTOR) -> Any:
    first = builder.insert_element(vector(None), value, INDEX(0))
    return _shuffle(builder, first, [0] * vector.count)


def _shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(INDEX, len(order))(order))


@imputils.lower_cast(types.Number, Declared)  # type: ignore[untyped-decorator]
def _number_to_lanes(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return _splat(
        builder, context.cast(builder, value, source, types.float64), VECTORS[target.kind]
    )


# Memory. Telling LLVM that structs, floats and ints never overlap keeps fields in registers.


def _apart(builder: Any, access: Any, group: str) -> Any:
    node = builder.module.add_metadata
    kind = node([group, node(["streamhmm"]), WORD(0)])
    access.set_metadata("tbaa", node([kind, kind, WORD(0)]))
    return access


def _at(builder: Any, pointer: Any, element: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, element.as_pointer()), [index], inbounds=True)


def _read(builder: Any, pointer: Any, element: Any, index: Any, group: str) -> Any:
    return _apart(builder, builder.load(_at(builder, pointer, element, index), align=1), group)


def _write(builder: Any, pointer: Any, index: Any, value: Any, group: str) -> None:
    _apart(builder, builder.store(value, _at(builder, pointer, value.type, index), align=1), group)


def _define_pointer(pointer: Declared, element: Any) -> None:
    kind, group = ELEMENTS[pointer], pointer.name
    value_type = WORD if pointer is BYTES else element  # so that sums of bytes stay signed
    define(operator.getitem, kind, pointer, types.int64)(
        lambda b, p, i: b.zext(_read(b, p, element, i, group), value_type)
    )
    define(operator.setitem, types.none, pointer, types.int64, kind)(
        lambda b, p, i, value: _write(b, p, i, b.trunc(value, element), group)
    )
    for add in (operator.add, operator.iadd):
        define(add, pointer, pointer, types.int64)(
            lambda b, p, i: b.bitcast(_at(b, p, element, i), ADDRESS)
        )


_define_pointer(FLOATS, DOUBLE)
_define_pointer(INTS, WORD)
_define_pointer(FLAGS, BYTE)
_define_pointer(BYTES, BYTE)
define(primitives.floats_at, FLOATS, types.int64)(lambda b, address: b.inttoptr(address, ADDRESS))
for _load, _lanes in ((primitives.load, LANES_TYPE), (primitives.load_span, SPAN_TYPE)):
    define(_load, _lanes, FLOATS)(
        lambda b, p, vector=VECTORS[_lanes.kind]: _read(b, p, vector, WORD(0), FLOATS.name)
    )
    define(primitives.store, types.none, FLOATS, _lanes)(
        lambda b, p, value: _write(b, p, WORD(0), value, FLOATS.name)
    )


@define(primitives.store_bytes, types.none, BYTES, LANES_TYPE, types.int64)
def _store_bytes(builder: Any, target: Any, lanes: Any, shift: Any) -> None:
    whole = ir.VectorType(INDEX, LANES)
    shifts = _splat(builder, builder.trunc(shift, INDEX), whole)
    shifted = builder.lshr(builder.fptosi(lanes, whole), shifts)
    _write(builder, target, WORD(0), builder.trunc(shifted, ir.VectorType(BYTE, LANES)), BYTES.name)


def _prefetch(builder: Any, address: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [ADDRESS, INDEX, INDEX, INDEX])
    callee = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(callee, [address, INDEX(0), INDEX(2), INDEX(1)])  # to read, into L2, data


for _pointer in (FLOATS, INTS):
    define(primitives.prefetch, types.none, _pointer)(_prefetch)


@define(primitives.gather, LANES_TYPE, FLOATS, INTS)
def _gather(builder: Any, floats: Any, indexes: Any) -> Any:
    lanes = VECTOR(None)
    for lane in range(LANES):
        index = _read(builder, indexes, WORD, WORD(lane), INTS.name)
        value = _read(builder, floats, DOUBLE, index, FLOATS.name)
        lanes = builder.insert_element(lanes, value, INDEX(lane))
    return lanes


@define(primitives.copy_bytes, types.none, BYTES, BYTES)
def _copy_bytes(builder: Any, target: Any, source: Any) -> None:
    stretch = _read(builder, source, BYTE_VECTOR, WORD(0), BYTES.name)
    _write(builder, target, WORD(0), stretch, BYTES.name)


@define(primitives.find_byte, types.int64, BYTES, types.int64)
def _find_byte(builder: Any, source: Any, value: Any) -> Any:
    stretch = _read(builder, source, BYTE_VECTOR, WORD(0), BYTES.name)
    equal = builder.icmp_unsigned(
        "==", stretch, _splat(builder, builder.trunc(value, BYTE), BYTE_VECTOR)
    )
    bits = builder.bitcast(equal, ir.IntType(BYTES_AT_ONCE))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), WORD)


@templates.infer_global(bool)
class _IsNotNull(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: tuple[Any, ...], keywords: object) -> Any:
        return signature(types.boolean, *arguments) if isinstance(arguments[0], Declared) else None


lower_builtin(bool, Declared)(lambda _, builder, __, given: cgutils.is_not_null(builder, given[0]))


# Structs: every field is eight bytes.


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = Declared

    def generic_resolve(self, struct: Declared, name: str) -> Any:
        kind = annotations_of(struct.kind).get(name)
        return kind and numba_type(kind)


def _field(struct: Declared, name: str) -> tuple[Any, Any]:
    fields = annotations_of(struct.kind)
    return WORD(list(fields).index(name)), numba_type(fields[name])


@imputils.lower_getattr_generic(Declared)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, struct: Declared, value: Any, name: str) -> Any:
    index, kind = _field(struct, name)
    stored = _read(builder, value, context.get_value_type(kind), index, "field")
    if name != "width":
        return stored
    # Zero, unless the compiler links in another value for `Routine.at_width`.
    constant = builder.module.globals.get(CONSTANT_WIDTH)
    if constant is None:
        constant = ir.GlobalVariable(builder.module, WORD, CONSTANT_WIDTH)
        constant.linkage, constant.initializer = "weak", WORD(0)
    known = builder.load(constant)
    return builder.select(cgutils.is_not_null(builder, known), known, stored)


@imputils.lower_setattr_generic(Declared)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, given: Any, arguments: Any, name: str) -> None:
    index, kind = _field(given.args[0], name)
    value = context.cast(builder, arguments[1], given.args[1], kind)
    _write(builder, arguments[0], index, value, "field")


@templates.infer_global(primitives.call)
class _Call(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: tuple[Any, ...], keywords: object) -> Any:
        words = [each if isinstance(each, Declared) else types.int64 for each in arguments]
        return signature(types.none, *words)


@lower_builtin(primitives.call, Declared, VarArg(types.Any))  # type: ignore[untyped-decorator]
def _call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    callee = ir.FunctionType(ir.VoidType(), [each.type for each in arguments[1:]])
    builder.call(builder.bitcast(arguments[0], callee.as_pointer()), arguments[1:])
    return context.get_dummy_value()


# Arithmetic on lanes.


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *arguments: Any) -> Any:
        vector = arguments[0].type
        kind = ir.FunctionType(vector, [vector] * len(arguments))
        callee = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.{name}.v{vector.count}f64"
        )
        return builder.call(callee, arguments)

    return emit


def _compare(relation: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.fcmp_ordered(relation, left, right)


def _choose(relation: str) -> Callable[..., Any]:
    return lambda b, left, right: b.select(b.fcmp_ordered(relation, left, right), left, right)


def _reduce(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        distance = LANES
        while distance := distance // 2:
            others = _shuffle(builder, lanes, [lane ^ distance for lane in range(LANES)])
            lanes = combine(builder, lanes, others)
        return builder.extract_element(lanes, INDEX(0))

    return emit


def _reduce_each(combine: Callable[..., Any]) -> Callable[..., Any]:
    """It pairs the lanes as `_reduce` does, so the bits are the same."""

    def fold(builder: Any, left: Any, right: Any, *halves: list[int]) -> Any:
        orders = (ir.VectorType(INDEX, LANES)(half) for half in halves)
        return combine(builder, *(builder.shuffle_vector(left, right, order) for order in orders))

    def emit(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        ac, bd = (fold(builder, *pair, [0, 1, 4, 5], [2, 3, 6, 7]) for pair in ((a, c), (b, d)))
        return fold(builder, ac, bd, [0, 4, 2, 6], [1, 5, 3, 7])

    return emit


def _times_power_of_two(builder: Any, lanes: Any, rounded: Any) -> Any:
    words = ir.VectorType(WORD, lanes.type.count)
    power = builder.shl(builder.bitcast(rounded, words), words(MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(lanes, words), power), lanes.type)


def _define_lane_by_lane(lanes: Declared, mask: Declared) -> None:
    for name, method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        for function in (getattr(operator, name), getattr(operator, "i" + name)):
            define(function, lanes, lanes, lanes)(getattr(ir.IRBuilder, method))
    for name, relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        define(getattr(operator, name), mask, lanes, lanes)(_compare(relation))
    define(operator.neg, lanes, lanes)(ir.IRBuilder.fneg)
    define(primitives.fma, lanes, lanes, lanes, lanes)(_intrinsic("fmuladd"))
    define(primitives.absolute, lanes, lanes)(_intrinsic("fabs"))
    define(primitives.sqrt, lanes, lanes)(_intrinsic("sqrt"))
    define(primitives.rint, lanes, lanes)(_intrinsic("rint"))
    define(primitives.where, lanes, mask, lanes, lanes)(ir.IRBuilder.select)
    define(primitives.maximum, lanes, lanes, lanes)(_choose(">"))
    define(primitives.minimum, lanes, lanes, lanes)(_choose("<"))
    define(primitives.times_power_of_two, lanes, lanes, lanes)(_times_power_of_two)
    define(primitives.any_lane, types.boolean, mask)(
        lambda b, flags: cgutils.is_not_null(b, b.bitcast(flags, ir.IntType(flags.type.count)))
    )


_define_lane_by_lane(LANES_TYPE, MASK_TYPE)
_define_lane_by_lane(SPAN_TYPE, Declared(primitives.SpanMask))
define(primitives.splat, LANES_TYPE, types.float64)(_splat)
define(primitives.ramp, LANES_TYPE, LANES_TYPE)(
    lambda b, start: b.fadd(start, VECTOR([float(lane) for lane in range(LANES)]))
)
define(primitives.lane_sum, types.float64, LANES_TYPE)(_reduce(ir.IRBuilder.fadd))
define(primitives.lane_max, types.float64, LANES_TYPE)(_reduce(_choose(">")))
define(primitives.sum_of_each, *[LANES_TYPE] * 5)(_reduce_each(ir.IRBuilder.fadd))
define(primitives.max_of_each, *[LANES_TYPE] * 5)(_reduce_each(_choose(">")))
define(primitives.lane, types.float64, LANES_TYPE, types.int64)(ir.IRBuilder.extract_element)
define(primitives.is_finite, types.boolean, types.float64)(
    lambda b, x: b.fcmp_ordered("ord", b.fsub(x, x), DOUBLE(0.0))
)


@define(primitives.power_of_two, LANES_TYPE, LANES_TYPE)
def _power_of_two(builder: Any, whole: Any) -> Any:
    whole = _choose(">")(builder, whole, VECTOR(float(-EXPONENT_BIAS)))  # whose power has no bits
    return _times_power_of_two(builder, VECTOR(1.0), builder.fadd(whole, VECTOR(ROUNDER)))


@define(primitives.mantissa, LANES_TYPE, LANES_TYPE)
def _mantissa(builder: Any, lanes: Any) -> Any:
    fraction = builder.and_(builder.bitcast(lanes, WORDS), WORDS((1 << MANTISSA_BITS) - 1))
    return builder.bitcast(builder.or_(fraction, WORDS(BITS_OF_ONE)), VECTOR)


@define(primitives.exponent, LANES_TYPE, LANES_TYPE)
def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, WORDS), WORDS(MANTISSA_BITS))
    shifted = builder.bitcast(builder.or_(biased, WORDS(BITS_OF_TWO_TO_52)), VECTOR)
    return builder.fsub(shifted, VECTOR(2.0**52 + EXPONENT_BIAS))
