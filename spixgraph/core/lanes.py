"""Sixteen-wide vectors for Numba kernels.

LLVM lowers them to whatever the processor has (AVX-512, AVX2, NEON). Its loop vectoriser cannot
do the same for SLIC, whose inner loops are one superpixel wide.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:  # Numba checks only its own indexing, and has no public way to add a check.
        cgutils.do_boundscheck(context, builder, builder.add(offset, offset.type(WIDTH - 1)), view.nitems)
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(view.data, [offset]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """`array.ravel()[offset : offset + WIDTH]` of a contiguous array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """`array.ravel()[offset : offset + WIDTH] = values`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _pointer(context, builder, array, args[0], args[1]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return Lanes(value)(value), emit


def _multiply_add(builder: Any, a: Any, b: Any, start: Any) -> Any:
    name = f"llvm.fmuladd.v{WIDTH}{a.type.element.intrinsic_name}"
    function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(a.type, [a.type] * 3))
    return builder.call(function, [a, b, start])


@intrinsic
def add_product(_: Any, start: Any, a: Any, b: Any) -> Any:
    """`start + a * b`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _multiply_add(builder, args[1], args[2], args[0])

    return start(start, a, b), emit


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (half := vector.type.count // 2) > 0:
            picks = [ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half)]
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, pick) for pick in picks))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return values.dtype(values), emit


@intrinsic
def add_squared_difference(_: Any, start: Any, a: Any, b: Any) -> Any:
    """`start + (a - b) ** 2`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        difference = builder.fsub(args[1], args[2])
        return _multiply_add(builder, difference, difference, args[0])

    return start(start, a, b), emit


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(a < b, then, otherwise)`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", args[0], args[1]), args[2], args[3])

    return then(a, b, then, otherwise), emit
