"""Eight floats as one value in compiled code, for nested loops whose sums must stay in the processor's registers.

The compiler itself vectorises only an innermost loop. Wherever lanes are taken, a float stands for eight of itself.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from driftwise.arrays import Floats
from driftwise.numerics.jit import compiled

LANES = 8  # more would overflow the registers of most processors
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_TYPE = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@compiled
def empty_rows(count: int) -> Floats:
    """A table for `load` and `store`. No row straddles a line of the cache, which would take twice as long."""
    room = np.empty((count + 1) * LANES)
    skipped = -np.int64(room.ctypes.data) // room.itemsize % LANES
    return room[skipped : skipped + count * LANES].reshape(count, LANES)


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, table: Any, row: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, table, values), align=8)

    return _TYPE(table, types.intp), write


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(*_spread(builder, values[2:]), _pointer(context, builder, table, values), align=8)
        return context.get_dummy_value()

    return types.none(table, types.intp, value), write


@intrinsic  # type: ignore[untyped-decorator]
def plus(_: Any, a: Any, b: Any) -> Any:
    return _TYPE(a, b), lambda _, builder, signature, values: builder.fadd(*_spread(builder, values))


@intrinsic  # type: ignore[untyped-decorator]
def times_plus(_: Any, a: Any, b: Any, c: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first, second, third = _spread(builder, values)
        return builder.fadd(builder.fmul(first, second), third)

    return _TYPE(a, b, c), write


@intrinsic  # type: ignore[untyped-decorator]
def zero_unless_below(_: Any, value: Any, a: Any, b: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kept, lower, higher = _spread(builder, values)
        return builder.select(builder.fcmp_ordered("<", lower, higher), kept, _VECTOR(None))

    return _TYPE(value, a, b), write


@intrinsic  # type: ignore[untyped-decorator]
def lane_total(_: Any, lanes: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(add_halves(builder, values[0], 1), cgutils.int32_t(0))

    return types.float64(_TYPE), write


def add_halves(builder: Any, vector: Any, width: int) -> Any:
    """Write code that adds a vector's halves until `width` lanes are left."""
    while (count := vector.type.count) > width:
        halves = range(count // 2), range(count // 2, count)
        masks = (ir.VectorType(cgutils.int32_t, len(half))(list(half)) for half in halves)
        vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
    return vector


def _pointer(context: Any, builder: Any, kind: Any, values: Any) -> Any:
    table, row = context.make_array(kind)(context, builder, values[0]), values[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, row, builder.extract_value(table.shape, 0))
    return builder.gep(builder.bitcast(table.data, _VECTOR.as_pointer()), [row])


def _spread(builder: Any, values: Any) -> list[Any]:
    def repeated(number: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))

    return [each if each.type == _VECTOR else repeated(each) for each in values]
