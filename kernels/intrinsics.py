"""Single LLVM operations that Numba does not expose, and that vectorise."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_DOUBLE = ir.DoubleType()


def _multiply_add(builder: Any, name: str, operands: Any) -> Any:
    return builder.call(
        builder.module.declare_intrinsic(name, [_DOUBLE], ir.FunctionType(_DOUBLE, [_DOUBLE] * 3)), operands
    )


def _to_bits(typing_context: Any, value: Any) -> Any:
    return types.uint64(types.float64), lambda _, builder, __, operands: builder.bitcast(operands[0], ir.IntType(64))


def _from_bits(typing_context: Any, bits: Any) -> Any:
    return types.float64(types.uint64), lambda _, builder, __, operands: builder.bitcast(operands[0], _DOUBLE)


def _fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _, builder, __, operands: _multiply_add(builder, "llvm.fma", operands)


def _polynomial(typing_context: Any, x: Any, coefficients: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        terms, power = cgutils.unpack_tuple(builder, operands[1]), operands[0]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            unpaired = terms[-1:] if len(terms) % 2 else []
            terms = [_multiply_add(builder, "llvm.fmuladd", [high, power, low]) for low, high in pairs] + unpaired
            power = builder.fmul(power, power)
        return terms[0]

    return types.float64(types.float64, coefficients), emit


to_bits = cast(Callable[[float], np.uint64], intrinsic(_to_bits))
"""The 64 bits of a double."""

from_bits = cast(Callable[[np.uint64], float], intrinsic(_from_bits))
"""The double with these 64 bits."""

fma = cast(Callable[[float, float, float], float], intrinsic(_fma))
"""a * b + c with a single rounding, on any processor."""

polynomial = cast(Callable[[float, tuple[float, ...]], float], intrinsic(_polynomial))
"""c[0] + c[1] x + c[2] x^2 + ..., by Estrin's scheme, whose short dependency chains keep the processor busy."""
