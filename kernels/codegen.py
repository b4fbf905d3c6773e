"""Writes SymPy expressions as a compiled function over lanes.

The function is `void(t, x, theta, constants, out)`. It fills the first rows of `out`, one for each expression, and uses
the rest as scratch. Every row gets a loop of its own, because LLVM leaves one long loop scalar. No name that a user
wrote reaches the source: symbols become array positions.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
from numba import types

from esseen.kernels.compiling import compile_source
from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression
from esseen.kernels.lanes import MATRIX, VECTOR, Floats

LaneFunction = Callable[[float, Floats, Floats, Floats, Floats], None]

_SIGNATURE = types.void(types.float64, MATRIX, MATRIX, VECTOR, MATRIX)
LANE_FUNCTION = types.FunctionType(_SIGNATURE)

_VECTORISED = {sympy.exp: "exp", sympy.log: "log", sympy.sin: "sin", sympy.cos: "cos", sympy.tanh: "tanh"}
_IN_PLACE = {
    sympy.Abs: "abs({})",
    sympy.sign: "np.sign({})",
    sympy.atan: "math.atan({})",
    sympy.cosh: "math.cosh({})",
    sympy.sinh: "math.sinh({})",
    sympy.tan: "math.tan({})",
}
_HEADER = """\
import math

import numpy as np

from esseen.kernels import elementary
from esseen.kernels.lanes import LANES


def evaluate(t, x, theta, constants, out):
"""


@dataclass(frozen=True)
class LaneCode:
    """Generated source, and the rows that its `out` needs. Text pickles, where a compiled function would not."""

    source: str
    rows: int

    @property
    def function(self) -> Any:
        return compile_source(self.source, "evaluate", _SIGNATURE)


def generate(
    expressions: Sequence[Expression],
    time: Expression,
    state: Sequence[Expression],
    parameters: Sequence[Expression],
    constants: Sequence[Expression],
    positive: bool,
) -> LaneCode:
    """With `positive`, the expressions see max(x, 0) in place of x."""
    coordinate = "np.maximum(x[{}, i], 0.0)" if positive else "x[{}, i]"
    writer = _Writer(len(expressions), {time, *constants})
    writer.known[time] = "t"
    writer.known.update({name: coordinate.format(row) for row, name in enumerate(state)})
    writer.known.update({name: f"theta[{row}, i]" for row, name in enumerate(parameters)})
    for position, name in enumerate(constants):
        writer.lines.append(f"c{position} = constants[{position}]")
        writer.known[name] = f"c{position}"
    for row, expression in enumerate(expressions):
        writer.assign(row, writer.text(expression))
    return LaneCode(_HEADER + "".join(f"    {line}\n" for line in writer.lines), writer.rows)


class _Writer:
    def __init__(self, first_scratch_row: int, scalars: set[Expression]) -> None:
        self.scalars = scalars
        self.lines: list[str] = []
        self.rows = first_scratch_row
        self.known: dict[Expression, str] = {}

    def assign(self, row: int, text: str) -> None:
        self.lines += ["for i in range(LANES):", f"    out[{row}, i] = {text}"]

    def text(self, expression: Expression) -> str:
        """Python for the expression in lane i. Costly parts get a scratch row first, and are computed once."""
        if expression in self.known:
            return self.known[expression]
        if expression.is_number:
            return f"({float(expression)!r})"
        kind, arguments = expression.func, expression.args
        if kind in _VECTORISED and expression.free_symbols <= self.scalars:
            argument = self.text(arguments[0])
            self.known[expression] = f"s{len(self.lines)}"
            self.lines.append(f"{self.known[expression]} = np.{_VECTORISED[kind]}({argument})")
            return self.known[expression]
        if kind in _VECTORISED:
            source = self._scratch(self.text(arguments[0]))
            target = self._new_row()
            self.lines.append(f"elementary.{_VECTORISED[kind]}(out, {source}, {target})")
            self.known[expression] = f"out[{target}, i]"
            return self.known[expression]
        if kind in _IN_PLACE:
            return _IN_PLACE[kind].format(self.text(arguments[0]))
        if kind is sympy.Add:
            return "(" + " + ".join(map(self.text, arguments)) + ")"
        if kind is sympy.Mul:
            return "(" + " * ".join(map(self.text, arguments)) + ")"
        if kind is sympy.Pow:
            return self._power(*arguments)
        if kind in (sympy.Max, sympy.Min):
            # NumPy's forms pass NaN on, so a path that broke stays broken.
            function = "np.maximum" if kind is sympy.Max else "np.minimum"
            return f"{function}({self.text(arguments[0])}, {self.text(kind(*arguments[1:]))})"
        if kind is sympy.Heaviside:
            argument = self.text(arguments[0])
            return f"({self.text(arguments[1])} if {argument} == 0.0 else 0.5 + 0.5 * np.sign({argument}))"
        raise InputError(
            f"Cannot compile {expression}, which arose from a formula or its derivative. Use a smooth form."
        )

    def _power(self, base: Expression, exponent: Expression) -> str:
        """Whole and half powers as products and roots, which vectorise where pow() does not."""
        if not (exponent.is_Rational and exponent.q <= 2):
            return f"math.pow({self.text(base)}, {self.text(exponent)})"
        whole, half = divmod(abs(exponent.p), exponent.q)
        factors = [f"{self.text(base)} ** {whole}"] * bool(whole) + [f"math.sqrt({self.text(base)})"] * half
        product = "(" + " * ".join(factors) + ")"
        return product if exponent > 0 else f"(1.0 / {product})"

    def _new_row(self) -> int:
        self.rows += 1
        return self.rows - 1

    def _scratch(self, text: str) -> int:
        row = self._new_row()
        self.assign(row, text)
        return row
