"""Teaches numba the types and operations that `language.py` declares."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, imputils, types
from numba.core.types.misc import VarArg
from numba.core.typing import signature, templates
from numba.extending import lower_builtin, models, register_model

from streamhmm.kernels import language
from streamhmm.kernels.language import LANES, annotations_of

DOUBLE, WORD, INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
VECTOR, WORDS = ir.VectorType(DOUBLE, LANES), ir.VectorType(WORD, LANES)
ADDRESS = ir.IntType(8).as_pointer()
CONSTANT_WIDTH = "streamhmm_width"
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
BITS_OF_ONE, BITS_OF_TWO_TO_52 = EXPONENT_BIAS << 52, (EXPONENT_BIAS + 52) << 52


class Declared(types.Type):
    """numba's name for one of the language's classes."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        super().__init__(f"{kind.__module__}.{kind.__name__}")


@register_model(Declared)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, declared: Declared) -> None:
        vectors = {language.Lanes: VECTOR, language.Mask: ir.VectorType(ir.IntType(1), LANES)}
        super().__init__(manager, declared, vectors.get(declared.kind, ADDRESS))


def numba_type(kind: type) -> Any:
    return types.int64 if kind is int else types.float64 if kind is float else Declared(kind)


LANES_TYPE, MASK_TYPE = Declared(language.Lanes), Declared(language.Mask)
FLOATS, INTS, FLAGS = Declared(language.Floats), Declared(language.Ints), Declared(language.Flags)
ELEMENTS = {FLOATS: types.float64, INTS: types.int64, FLAGS: types.uint8}


def define(function: Any, result: Any, *parameters: Any) -> Callable[[Any], None]:
    """Give `function` one signature, and the code that the decorated builder emits for it."""

    def accepts(parameter: Any, argument: Any) -> bool:
        if isinstance(argument, (types.Integer, types.Boolean)):
            return parameter == LANES_TYPE or isinstance(parameter, types.Number)
        return bool(argument == parameter or (argument, parameter) == (types.float64, LANES_TYPE))

    is_operator = getattr(function, "__module__", "") != language.__name__

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: object) -> Any:
            if len(arguments) != len(parameters) or not all(map(accepts, parameters, arguments)):
                return None
            if is_operator and not any(isinstance(each, Declared) for each in arguments):
                return None
            return signature(result, *parameters)

    def register(emit: Any) -> None:
        templates.infer_global(function, types.Function(Template))

        @lower_builtin(function, *parameters)  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            value = emit(builder, *arguments)
            return context.get_dummy_value() if result is types.none else value

    return register


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(VECTOR(None), value, INDEX(0))
    return _shuffle(builder, first, [0] * LANES)


def _shuffle(builder: Any, lanes: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(INDEX, LANES)(order))


@imputils.lower_cast(types.Number, Declared)  # type: ignore[untyped-decorator]
def _number_to_lanes(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    return _splat(builder, context.cast(builder, value, source, types.float64))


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
    define(operator.getitem, kind, pointer, types.int64)(
        lambda b, p, i: _read(b, p, element, i, group)
    )
    define(operator.setitem, types.none, pointer, types.int64, kind)(
        lambda b, p, i, value: _write(b, p, i, value, group)
    )
    for add in (operator.add, operator.iadd):
        define(add, pointer, pointer, types.int64)(
            lambda b, p, i: b.bitcast(_at(b, p, element, i), ADDRESS)
        )


_define_pointer(FLOATS, DOUBLE)
_define_pointer(INTS, WORD)
_define_pointer(FLAGS, ir.IntType(8))
define(language.floats_at, FLOATS, types.int64)(lambda b, address: b.inttoptr(address, ADDRESS))
define(language.load, LANES_TYPE, FLOATS)(lambda b, p: _read(b, p, VECTOR, WORD(0), FLOATS.name))
define(language.store, types.none, FLOATS, LANES_TYPE)(
    lambda b, p, value: _write(b, p, WORD(0), value, FLOATS.name)
)


@define(language.gather, LANES_TYPE, FLOATS, INTS)
def _gather(builder: Any, floats: Any, indexes: Any) -> Any:
    lanes = VECTOR(None)
    for lane in range(LANES):
        index = _read(builder, indexes, WORD, WORD(lane), INTS.name)
        value = _read(builder, floats, DOUBLE, index, FLOATS.name)
        lanes = builder.insert_element(lanes, value, INDEX(lane))
    return lanes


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


@templates.infer_global(language.call)
class _Call(templates.AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: tuple[Any, ...], keywords: object) -> Any:
        words = [each if isinstance(each, Declared) else types.int64 for each in arguments]
        return signature(types.none, *words)


@lower_builtin(language.call, Declared, VarArg(types.Any))  # type: ignore[untyped-decorator]
def _call(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    callee = ir.FunctionType(ir.VoidType(), [each.type for each in arguments[1:]])
    builder.call(builder.bitcast(arguments[0], callee.as_pointer()), arguments[1:])
    return context.get_dummy_value()


# Arithmetic on lanes.


def _intrinsic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(arguments))
        callee = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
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


PAIR = (LANES_TYPE, LANES_TYPE)
for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, "i" + _name)):
        define(_operator, LANES_TYPE, *PAIR)(getattr(ir.IRBuilder, _method))
for _name, _relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    define(getattr(operator, _name), MASK_TYPE, *PAIR)(_compare(_relation))
define(operator.neg, LANES_TYPE, LANES_TYPE)(ir.IRBuilder.fneg)
define(language.splat, LANES_TYPE, types.float64)(_splat)
define(language.ramp, LANES_TYPE, LANES_TYPE)(
    lambda b, start: b.fadd(start, VECTOR([float(lane) for lane in range(LANES)]))
)
define(language.fma, LANES_TYPE, LANES_TYPE, *PAIR)(_intrinsic("fmuladd"))
define(language.sqrt, LANES_TYPE, LANES_TYPE)(_intrinsic("sqrt"))
define(language.rint, LANES_TYPE, LANES_TYPE)(_intrinsic("rint"))
define(language.where, LANES_TYPE, MASK_TYPE, *PAIR)(ir.IRBuilder.select)
define(language.maximum, LANES_TYPE, *PAIR)(_choose(">"))
define(language.minimum, LANES_TYPE, *PAIR)(_choose("<"))
define(language.lane_sum, types.float64, LANES_TYPE)(_reduce(ir.IRBuilder.fadd))
define(language.lane_max, types.float64, LANES_TYPE)(_reduce(_choose(">")))
define(language.first_lane, types.float64, LANES_TYPE)(lambda b, x: b.extract_element(x, INDEX(0)))
define(language.any_lane, types.boolean, MASK_TYPE)(
    lambda b, mask: cgutils.is_not_null(b, b.bitcast(mask, ir.IntType(LANES)))
)
define(language.is_finite, types.boolean, types.float64)(
    lambda b, x: b.fcmp_ordered("ord", b.fsub(x, x), DOUBLE(0.0))
)


@define(language.power_of_two, LANES_TYPE, LANES_TYPE)
def _power_of_two(builder: Any, whole: Any) -> Any:
    whole = _choose(">")(builder, whole, VECTOR(float(-EXPONENT_BIAS)))
    # Adding 2^52 leaves a whole number in the low bits.
    biased = builder.bitcast(builder.fadd(whole, VECTOR(2.0**52 + EXPONENT_BIAS)), WORDS)
    return builder.bitcast(builder.shl(biased, WORDS(MANTISSA_BITS)), VECTOR)


@define(language.mantissa, LANES_TYPE, LANES_TYPE)
def _mantissa(builder: Any, lanes: Any) -> Any:
    fraction = builder.and_(builder.bitcast(lanes, WORDS), WORDS((1 << MANTISSA_BITS) - 1))
    return builder.bitcast(builder.or_(fraction, WORDS(BITS_OF_ONE)), VECTOR)


@define(language.exponent, LANES_TYPE, LANES_TYPE)
def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, WORDS), WORDS(MANTISSA_BITS))
    shifted = builder.bitcast(builder.or_(biased, WORDS(BITS_OF_TWO_TO_52)), VECTOR)
    return builder.fsub(shifted, VECTOR(2.0**52 + EXPONENT_BIAS))
