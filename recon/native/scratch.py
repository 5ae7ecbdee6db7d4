"""Working memory for kernels, which lasts until the function that asked for it returns.

`np.empty` would need numba's reference counts, and those take longer to compile than the kernel around them.
"""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

ALIGNMENT = 64  # Arrays start at a cache line of this many bytes, as a vector across two lines costs twice as much.
MAX_LENGTH = 2**40  # No axis is longer. Knowing a bound, the compiler need not check that indices overflow.


def _free(builder: Any, slot: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "free"), [builder.load(slot)])


def _refuse_if(context: Any, builder: Any, condition: Any) -> None:
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, MemoryError, ())


def _allocate(context: Any, builder: Any, size: Any) -> Any:
    """Return the aligned address of `size` zero bytes, and note the block on the function for `free_on_return`."""
    slot = cgutils.alloca_once(builder, cgutils.voidptr_t)  # It starts as a null pointer, which `free` ignores.
    vars(builder.function).setdefault("scratch", []).append(slot)
    kind = ir.FunctionType(cgutils.voidptr_t, [size.type, size.type])
    calloc = cgutils.get_or_insert_function(builder.module, kind, "calloc")
    block = builder.call(calloc, [builder.add(size, size.type(ALIGNMENT)), size.type(1)])
    builder.store(block, slot)
    _refuse_if(context, builder, cgutils.is_null(builder, block))
    inside = builder.add(builder.ptrtoint(block, size.type), size.type(ALIGNMENT - 1))
    return builder.inttoptr(builder.and_(inside, size.type(-ALIGNMENT)), cgutils.voidptr_t)


def _scratch(typing: Any, shape: Any, dtype: Any) -> Any:
    is_tuple = isinstance(shape, types.BaseTuple)
    kind = types.Array(dtype.dtype, len(shape) if is_tuple else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, values[0]) if is_tuple else [values[0]]
        for length in lengths:
            _refuse_if(context, builder, builder.icmp_signed(">", length, length.type(MAX_LENGTH)))
        item = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        size, *strides = (functools.reduce(builder.mul, lengths[axis:], item) for axis in range(kind.ndim + 1))
        array = context.make_array(kind)(context, builder)
        data = builder.bitcast(_allocate(context, builder, size), array.data.type)
        context.populate_array(array, data=data, shape=lengths, strides=strides, itemsize=item, meminfo=None)
        return array._getvalue()

    return kind(types.UniTuple(types.intp, kind.ndim) if is_tuple else types.intp, dtype), generate


scratch = intrinsic(_scratch)  # scratch(shape, dtype) returns zeros. Call it outside loops, and do not return it.


def free_on_return(function: Any) -> None:
    """Make an LLVM function free its scratch at every exit."""
    builder = ir.IRBuilder()
    for block in function.blocks:
        if isinstance(block.terminator, ir.Ret):
            builder.position_before(block.terminator)
            for slot in vars(function).get("scratch", ()):
                _free(builder, slot)
