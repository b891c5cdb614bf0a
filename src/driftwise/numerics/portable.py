"""Sums and elementary functions whose every bit is the same on all machines.

A compiler orders a sum to suit the processor, and each system has its own exp, log and sin. That changes only the
last bit, but a search such as ABO's magnifies it into another choice. Here are only +, −, × and ÷, in one order.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from driftwise.numerics.jit import kernel
from driftwise.numerics.lanes import add_halves

# The first has so few bits that its product with an exponent is exact.
_LOG_2_HEAD, _LOG_2_TAIL = 0.693145751953125, 1.4286068203094173e-06
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_SIN_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(14, -1, -1))
_COS_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(14, -1, -1))
_ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(10, -1, -1))


@intrinsic  # type: ignore[untyped-decorator]
def sum_of_products(_: Any, vectors: Any, starts: Any, count: Any) -> Any:
    """In compiled code, the sum over k below `count` of the product of each of `vectors` at its start + k.

    It runs in 16 lanes, then what is left in 4, and then in one. Lanes are added by halves.
    """

    def write(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def lanes_at(which: int, k: Any, lanes: Any) -> Any:
            kind, first = vectors[which], builder.add(builder.extract_value(values[1], which), k)
            array = context.make_array(kind)(context, builder, builder.extract_value(values[0], which))

            def pointer(lane: int) -> Any:
                index = [builder.add(first, k.type(lane))]
                checked = context.enable_boundscheck
                return cgutils.get_item_pointer(context, builder, kind, array, index, boundscheck=checked)

            if kind.layout == "C" and kind.dtype == types.float64 and not context.enable_boundscheck:
                return builder.load(builder.bitcast(pointer(0), lanes.as_pointer()), align=8)
            gathered = lanes(None)
            for lane in range(lanes.count):
                entry = context.unpack_value(builder, kind.dtype, pointer(lane))
                entry = context.cast(builder, entry, kind.dtype, types.float64)
                gathered = builder.insert_element(gathered, entry, cgutils.int32_t(lane))
            return gathered

        start, sums = values[2].type(0), ir.VectorType(ir.DoubleType(), 16)(None)
        for width in (16, 4, 1):
            sums = add_halves(builder, sums, width)
            stop, running = (
                builder.and_(values[2], start.type(-width)),
                cgutils.alloca_once_value(builder, sums),
            )
            with cgutils.for_range_slice(builder, start, stop, start.type(width)) as (k, _):
                product = lanes_at(0, k, sums.type)
                for which in range(1, len(vectors)):
                    product = builder.fmul(product, lanes_at(which, k, sums.type))
                builder.store(builder.fadd(builder.load(running), product), running)
            start, sums = stop, builder.load(running)
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float64(vectors, types.UniTuple(types.intp, len(vectors)), types.intp), write


@kernel
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    result = 0.0
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


@kernel
def exp(x: float) -> float:
    if not abs(x) < 1000.0:
        return math.exp(x)  # 0, infinite or NaN
    twos = math.floor(x / _LOG_2_HEAD + 0.5)
    return math.ldexp(_polynomial(_EXP_SERIES, x - twos * _LOG_2_HEAD - twos * _LOG_2_TAIL), twos)


@kernel
def log(x: float) -> float:
    if not 0.0 < x < math.inf:
        return math.log(x)  # infinite or NaN
    fraction, twos = math.frexp(x)
    if fraction < 0.7071:
        fraction, twos = 2.0 * fraction, twos - 1
    ratio = (fraction - 1.0) / (fraction + 1.0)
    return twos * _LOG_2_HEAD + (twos * _LOG_2_TAIL + ratio * _polynomial(_ATANH_SERIES, ratio * ratio))


@kernel
def rotation(angle: float) -> complex:
    """cos + i sin, to within the rounding of the angle."""
    angle = (angle % math.tau) - math.tau if angle % math.tau > math.pi else angle % math.tau
    return complex(_polynomial(_COS_SERIES, angle * angle), angle * _polynomial(_SIN_SERIES, angle * angle))
