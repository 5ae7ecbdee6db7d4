"""numba's compiler, without the work that plain loops over arrays do not need. That halves a first fill's wait.

This extends numba's private classes, so pyproject.toml bounds its version.
"""

import copy
import functools
import operator
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import codegen, compiler, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import find_const, guard
from numba.core.untyped_passes import GenericRewrites
from numba.extending import intrinsic

from recon.native.scratch import free_on_return

# These passes serve `with`, closures, inlining by numba, `literal_unroll` and array expressions.
UNNEEDED_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "InlineInlinables",
    "InlineOverloads",
    "DeadBranchPrune",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}


class _Code(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of one function, which is left as it is until its helpers have been linked in."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            free_on_return(function)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _KernelCode(_Code):
    unrolls = False  # Unrolling multiplies the code, and speeds up only the short sums of a `reduction`.

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.loop_interleaving = True, True
        tuning.slp_vectorization, tuning.loop_unrolling = False, self.unrolls
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _HelperCode(_Code):
    """A helper runs only as a part of its kernels, so it is not optimised and gets no machine code of its own."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


def _extreme(beats: Any) -> Any:
    """Return `min` or `max` of several numbers as a few instructions. numba would compile a function for each use."""

    def typed(typing: Any, *numbers: Any) -> Any:
        if len(numbers) < 2 or not all(isinstance(each, types.Number | types.Boolean) for each in numbers):
            return None
        kind = typing.unify_types(*map(types.unliteral, numbers))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            each = (builder.extract_value(values[0], index) for index in range(len(numbers)))
            return functools.reduce(lambda best, new: builder.select(compare(builder, (new, best)), new, best), each)

        return kind(types.StarArgTuple([kind] * len(numbers))), generate

    return intrinsic(typed)


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


def _is_square(term: Any, function: Any) -> bool:
    is_power = isinstance(term, ir.Expr) and term.op == "binop" and term.fn is operator.pow
    return is_power and repr(guard(find_const, function, term.rhs)) == "2"  # The exponent 2.0 would give a float.


@register_pass(mutates_CFG=False, analysis_only=False)
class _Simplify(FunctionPass):  # type: ignore[misc]
    """Replace `min` and `max` by `_EXTREMES`, and x ** 2 by x * x: numba's power is a loop that needs unrolling."""

    _name = "recon_simplify"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                term = statement.value
                if isinstance(term, ir.Global) and (term.value is min or term.value is max):
                    term.value = _EXTREMES[term.value.__name__]
                elif _is_square(term, state.func_ir):
                    statement.value = ir.Expr.binop(operator.mul, term.lhs, term.lhs, term.loc)
        return True


@functools.cache
def _remembering(typing: Any) -> Any:
    """Return a typing context that resolves each operator once for the same types. numba would at every use."""
    remembered = functools.cache(lambda function, arguments: typing.resolve_function_type(function, arguments, {}))

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Function) and getattr(function.typing_key, "__module__", "") == "_operator":
            return remembered(function, tuple(arguments))
        return typing.resolve_function_type(function, arguments, keywords)

    own = copy.copy(typing)
    own.resolve_function_type = resolve
    return own


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _remembering(self.state.typingctx)
        code = _HelperCode if self.state.flags.no_cpython_wrapper else _KernelCode
        self.state.library = code(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.unrolls = "reassoc" in self.state.flags.fastmath.flags
        self.state.library.enable_object_caching()
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [each for each in manager.passes if each[0].__name__ not in UNNEEDED_PASSES]
        manager.add_pass_after(_Simplify, GenericRewrites)
        manager.finalize()
        return [manager]
