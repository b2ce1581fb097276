"""Sixteen single-precision numbers as one value in a kernel, and a hint to the processor's cache.

numba turns only an innermost loop into vector instructions, and keeps that loop's results in memory. Where the loop is
short, setting it up costs more than running it. `Lanes` are added, subtracted and multiplied as numbers are, and stay
in registers. LLVM splits them into whatever vectors the processor has.

An array is addressed as if it were flat. Nothing checks the bounds, so its owner leaves `LANES` spare entries at the
end. numba does not notice a change in this file: after one, delete the kernels' cache.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from itemlab.core.arrays import Floats

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_FUSED = ("contract",)


def whole_lanes(n: Any) -> Any:
    """Round up to a multiple of `LANES`."""
    return -(-n // LANES) * LANES


def in_lanes(values: Floats) -> Floats:
    """A copy in single precision, which is followed in memory by `LANES` zeros."""
    out = np.zeros(values.size + LANES, np.float32)[: values.size].reshape(values.shape)
    out[...] = values
    return out


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda left, right: _LANES if left == right == _LANES else None)
    lower_builtin(operation, Lanes, Lanes)(
        lambda _, builder, __, pair: getattr(builder, instruction)(*pair, flags=_FUSED)
    )


for _operation, _instruction in (operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul"):
    _define(_operation, _instruction)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """That of the entry `arguments[1]` of the array `arguments[0]`."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), pointee.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.layout == "C")


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT, len(order)), order))


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, at: Any) -> Any:
    """`load(array, at)` gives the entries from `at` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=4, typ=_VECTOR)

    return (_LANES(array, types.int64), build) if _holds_lanes(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """`store(array, at, lanes)` sets the entries from `at` on."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, _VECTOR), align=4)

    return (types.none(array, types.int64, _LANES), build) if _holds_lanes(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def repeat(_: Any, number: Any) -> Any:
    """`repeat(number)` has the number in every lane."""

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _shuffled(builder, builder.insert_element(_VECTOR(None), arguments[0], _INT(0)), [0] * LANES)

    return _LANES(types.float32), build


@intrinsic  # type: ignore[untyped-decorator]
def lane_sum(_: Any, lanes: Any) -> Any:
    """`lane_sum(lanes)` is their sum."""

    def build(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        (vector,) = arguments
        while half := vector.type.count // 2:
            vector = builder.fadd(*(_shuffled(builder, vector, [*range(k, k + half)]) for k in (0, half)))
        return builder.extract_element(vector, _INT(0))

    return types.float32(_LANES), build


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """`prefetch(array, at)` begins to bring an entry of any array into the cache. It may lie outside the array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        for_reading, to_keep, as_data = _INT(0), _INT(3), _INT(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [address, for_reading, to_keep, as_data],
        )

    return types.none(array, types.int64), build
