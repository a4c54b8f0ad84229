"""Short vectors for Numba: a piece of a feature row, held in SIMD registers.

Numba keeps a running row total in memory. A `Lanes` value is an LLVM vector, so the total stays
in registers, and LLVM fits it to the processor at hand. Lanes support + - * / > == with each
other and with scalars.

`load` and `store` clamp the row to the array: whatever an index holds, they stay in bounds.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# The float32 lanes in one of this processor's registers.
REGISTER = 16 if binding.get_host_cpu_features().get("avx512f") else 8
# Eight running totals keep the multiply-add units busy, and leave registers for the next row.
TILE = 8 * REGISTER

_I32 = ir.IntType(32)
_CACHE_LINE = 64
_literal_intrinsic = intrinsic(prefer_literal=True)


class Lanes(types.Type):
    def __init__(self, dtype: types.Type, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, _padded(lanes.count)))


def _padded(count: int) -> int:
    """LLVM breaks a vector into scalars across a loop unless its length is a power of two."""
    return 1 << (count - 1).bit_length()


def _shuffle(builder: Any, vector: Any, picks: Iterable[int], pad: bool = True) -> Any:
    mask, nothing = list(picks), vector.type(ir.Undefined)
    mask += [vector.type.count] * (_padded(len(mask)) - len(mask)) * pad
    return builder.shuffle_vector(vector, nothing, ir.VectorType(_I32, len(mask))(mask))


def _broadcast(context: Any, builder: Any, value: Any, kind: types.Type, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    value = context.cast(builder, value, kind, lanes.dtype)
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _I32(0))
    return _shuffle(builder, single, [0] * lanes.count)


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int) -> Any:
    """A pointer to `count` lanes at [row, column] of a matrix: the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    rows, columns = cgutils.unpack_tuple(builder, matrix.shape)
    row, column = (context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2))
    row = builder.select(builder.icmp_unsigned("<", row, rows), row, row.type(0))
    first = builder.gep(matrix.data, [builder.add(builder.mul(row, columns), column)])
    element = context.get_data_type(signature.args[0].dtype)
    return builder.bitcast(first, ir.VectorType(element, count).as_pointer())


@_literal_intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """matrix[row, column : column + count]"""
    lanes = Lanes(matrix.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, lanes.count)
        exact = ir.VectorType(context.get_value_type(lanes.dtype), lanes.count)
        return _shuffle(builder, builder.load(address, align=1, typ=exact), range(lanes.count))

    return lanes(matrix, row, column, count), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """matrix[row, column : column + len(lanes)] = lanes"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        exact = _shuffle(builder, args[3], range(lanes.count), pad=False)
        builder.store(exact, _address(context, builder, signature, args, lanes.count), align=1)

    return types.void(matrix, row, column, lanes), generate


@_literal_intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """Start to fetch what the same call of `load` will read."""
    size = count.literal_value * matrix.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = builder.bitcast(_address(context, builder, signature, args, 1), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, size, _CACHE_LINE):
            builder.call(fetch, [builder.gep(start, [_I32(offset)]), _I32(0), _I32(3), _I32(1)])

    return types.void(matrix, row, column, count), generate


@_literal_intrinsic
def full(_: Any, like: Any, value: Any, count: Any) -> Any:
    """`count` copies of a value, in the dtype of the array `like`."""
    lanes = Lanes(like.dtype, count.literal_value)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _broadcast(context, builder, args[1], value, lanes)

    return lanes(like, value, count), generate


@_literal_intrinsic
def spread(_: Any, lanes: Any, times: Any) -> Any:
    """Repeat each lane: one number per head becomes one per feature."""
    wide = Lanes(lanes.dtype, lanes.count * times.literal_value)

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], (i // times.literal_value for i in range(wide.count)))

    return wide(lanes, times), generate


@_literal_intrinsic
def fold(_: Any, lanes: Any, size: Any) -> Any:
    """Sum each run of `size` lanes: one number per feature becomes one per head."""
    heads = lanes.count // size.literal_value

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        def take(vector: Any, run: int, start: int, count: int) -> Any:
            picks = (head * run + start + i for head in range(heads) for i in range(count))
            return _shuffle(builder, vector, picks)

        vector, run, leftovers = args[0], size.literal_value, []
        while run > 1:
            if run % 2:
                leftovers.append(take(vector, run, run - 1, 1))
            half = run // 2
            vector = builder.fadd(take(vector, run, 0, half), take(vector, run, half, half))
            run = half
        for leftover in leftovers:
            vector = builder.fadd(vector, leftover)
        return vector

    return Lanes(lanes.dtype, heads)(lanes, size), generate


@intrinsic
def nonzero_bits(_: Any, lanes: Any) -> Any:
    """A word whose bit i is set if lane i is not zero."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        exact = _shuffle(builder, args[0], range(lanes.count), pad=False)
        bits = builder.fcmp_unordered("!=", exact, exact.type(None))
        return builder.zext(builder.bitcast(bits, ir.IntType(lanes.count)), ir.IntType(64))

    return types.uint64(lanes), generate


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = chosen if isinstance(chosen, Lanes) else otherwise

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        options = (_broadcast(context, builder, args[i], signature.args[i], lanes) for i in (1, 2))
        return builder.select(args[0], *options)

    return lanes(condition, chosen, otherwise), generate


def _lane_by_lane(function: str, lanes: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        kind = args[0].type
        name = f"llvm.{function}.v{kind.count}f{lanes.dtype.bitwidth}"
        found = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(found, args)

    return lanes(lanes), generate


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    return _lane_by_lane("sqrt", lanes)


@intrinsic
def absolute(_: Any, lanes: Any) -> Any:
    return _lane_by_lane("fabs", lanes)


@intrinsic
def exp(_: Any, lanes: Any) -> Any:
    """eˣ for x ≤ 0, to within two units in the last place; 0 where it would be subnormal.

    LLVM's own would call libm once per lane. This is 2ⁿ·eʳ with x = n·ln 2 + r, |r| ≤ ½ ln 2,
    and a Taylor series for eʳ.
    """
    bits = lanes.dtype.bitwidth
    mantissa, bias, terms = {32: (23, 127, 8), 64: (52, 1023, 14)}[bits]
    ln2_high = 0.693359375  # has so few bits that n times it is exact
    ln2_low = -2.121944400546905827679e-4

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        x, integers = args[0], ir.VectorType(ir.IntType(bits), args[0].type.count)

        def constant(value: float, kind: Any = x.type) -> Any:
            return kind([value] * kind.count)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

        # Adding 1.5·2^mantissa rounds to a whole number, which lands in the low bits.
        rounder = constant(1.5 * 2**mantissa + bias)
        shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
        n = builder.fsub(shifted, rounder)
        r = multiply_add(n, constant(-ln2_low), multiply_add(n, constant(-ln2_high), x))
        series = constant(1 / math.factorial(terms - 1))
        for power in reversed(range(terms - 1)):
            series = multiply_add(series, r, constant(1 / math.factorial(power)))
        exponent = builder.shl(builder.bitcast(shifted, integers), constant(mantissa, integers))
        result = builder.fmul(series, builder.bitcast(exponent, x.type))
        tiny = builder.fcmp_ordered("<", x, constant((2 - bias) * math.log(2)))
        return builder.select(tiny, constant(0.0), result)

    return lanes(lanes), generate


def _define(operation: Callable, emit: Callable, compares: bool = False) -> None:
    @type_callable(operation)
    def infer(_: Any) -> Callable:
        def result(left: Any, right: Any) -> Lanes | None:
            lanes = left if isinstance(left, Lanes) else right
            if not isinstance(lanes, Lanes):
                return None
            return Lanes(types.boolean, lanes.count) if compares else lanes

        return result

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, lanes) for pair in pairs))


def _compare(relation: str) -> Callable:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        if isinstance(left.type.element, ir.IntType):
            return builder.icmp_signed(relation, left, right)
        return builder.fcmp_ordered(relation, left, right)

    return emit


def _multiply(builder: Any, left: Any, right: Any) -> Any:
    if isinstance(left.type.element, ir.IntType):
        return builder.mul(left, right)
    return builder.fmul(left, right, flags=["contract"])


# "contract" allows fused multiply-add and nothing else: infinities and NaNs keep their meaning.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, _multiply)
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, _compare(">"), compares=True)
_define(operator.eq, _compare("=="), compares=True)
