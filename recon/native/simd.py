"""Vectors of 16 float32 lanes for kernels, with `+ - * /` and the functions below.

numba vectorises simple loops by itself, but cannot keep several vector sums in registers across a loop.
LLVM maps these vectors onto whatever registers the processor has. Indices count elements of a C-contiguous
float32 array as if it were flat, and all 16 lanes must lie inside it.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16  # This many float32 values fill a vector, and one cache line of 64 bytes.
_IR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="recon.Vector")


_VECTOR = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _IR))


def _is_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _IR.as_pointer())


def _call(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_IR, [_IR] * len(values))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), values)

    return generate


def _load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return (_VECTOR(array, types.intp), generate) if _is_floats(array) else None


def _store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return (types.void(array, types.intp, _VECTOR), generate) if _is_floats(array) else None


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # The three numbers ask for a read, into the second-level cache, as data.
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return (types.void(array, types.intp), generate) if _is_floats(array) else None


def _in_every_lane(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.Constant(_IR, None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, LANES), None))


def _splat(typing: Any, number: Any) -> Any:
    return _VECTOR(types.float32), lambda context, builder, signature, values: _in_every_lane(builder, values[0])


def _spread(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        return _in_every_lane(builder, builder.load(builder.gep(data, [values[1]])))

    return (_VECTOR(array, types.intp), generate) if _is_floats(array) else None


def _fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), _call("fmuladd")


def _sqrt(typing: Any, a: Any) -> Any:
    return _VECTOR(_VECTOR), _call("sqrt")


def _maximum(typing: Any, a: Any, b: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), _call("maxnum")


def _minimum(typing: Any, a: Any, b: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), _call("minnum")


load = intrinsic(_load)  # load(array, index) returns the vector that starts at this element.
store = intrinsic(_store)  # store(array, index, vector) writes a vector there.
prefetch = intrinsic(_prefetch)  # prefetch(array, index) announces a load. The index may lie outside the array.
splat = intrinsic(_splat)  # splat(number) has that number in every lane.
spread = intrinsic(_spread)  # spread(array, index) has that element in every lane.
fma = intrinsic(_fma)  # fma(a, b, c) is a b + c.
sqrt = intrinsic(_sqrt)
maximum = intrinsic(_maximum)
minimum = intrinsic(_minimum)


def _define(function: Any, instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: _VECTOR if a == b == _VECTOR else None)
    lower_builtin(function, _VectorType, _VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
