"""Writes SymPy expressions as a compiled function over lanes.

The function is `void(t, x, inputs, constants, out)`. It fills the first rows of `out`, one for each expression, and
uses the rest as scratch. What does not vary over the lanes is computed once. Each costly function gets a pass over the
lanes and a scratch row, and one last pass does all the rest. That pass reads a pack before it writes it, so `x` may be
`out` itself. No name that a user wrote reaches the source: symbols become array positions.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
from numba import types

from esseen.kernels.compiling import compile_source
from esseen.kernels.errors import InputError
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.lanes import MATRIX, VECTOR, Floats

LaneFunction = Callable[[float, Floats, Floats, Floats, Floats], None]

_SIGNATURE = types.void(types.float64, MATRIX, MATRIX, VECTOR, MATRIX)
LANE_FUNCTION = types.FunctionType(_SIGNATURE)

_VECTORISED = {sympy.exp: "exp", sympy.log: "log", sympy.sin: "sin", sympy.cos: "cos", sympy.tanh: "tanh"}
_SCALAR = {sympy.atan: "atan", sympy.cosh: "cosh", sympy.sinh: "sinh", sympy.tan: "tan", sympy.Pow: "pow"}
# Forms for a number and for a pack. All pass NaN on, so a path that broke stays broken.
_SQRT = ("math.sqrt({})", "sqrt({})")
_UNARY = {
    sympy.Abs: ("abs({})", "fabs({})"),
    sympy.sign: ("np.sign({})", "where({0} > 0.0, 1.0, where({0} < 0.0, -1.0, {0}))"),
}
_ASSOCIATIVE = {
    sympy.Add: ("{} + {}", "{} + {}"),
    sympy.Mul: ("{} * {}", "{} * {}"),
    sympy.Max: ("np.maximum({}, {})", "maximum({}, {})"),
    sympy.Min: ("np.minimum({}, {})", "minimum({}, {})"),
}
_STEP = ("{1} if {0} == 0.0 else 0.5 + 0.5 * {2}", "where({0} == 0.0, {1}, 0.5 + 0.5 * {2})")
_HEADER = """\
import math

import numpy as np

from esseen.kernels import elementary
from esseen.kernels.lanes import packs_of
from esseen.kernels.packs import fabs, maximum, minimum, read, spread, sqrt, where, write


def evaluate(t, x, inputs, constants, out):
"""


@dataclass(frozen=True)
class LaneCode:
    """Generated source, and the rows that its `out` needs. Text pickles, where a compiled function would not."""

    source: str
    rows: int

    @property
    def function(self) -> Any:
        return compile_source(self.source, "evaluate", _SIGNATURE)


def rows_of(symbols: Sequence[Expression]) -> dict[Expression, int]:
    return {name: row for row, name in enumerate(symbols)}


def generate(
    expressions: Sequence[Expression],
    *,
    state: Mapping[Expression, int],
    inputs: Sequence[Expression],
    constants: Sequence[Expression],
    positive: Sequence[Expression] = (),
    definitions: Mapping[Expression, Expression] | None = None,
    add: bool = False,
) -> LaneCode:
    """The source of a lane function.

    Args:
        expressions: In t and the symbols below.
        state: The row of `x` that each of these symbols stands for.
        inputs, constants: The symbols for the rows of `inputs` and the entries of `constants`.
        positive: Those symbols that the expressions see as max(x, 0).
        definitions: Further symbols, each with the expression that it stands for.
        add: Add the expressions to the rows of `out`, in place of replacing them.
    """
    writer = _Writer(len(expressions), set(positive), definitions or {})
    writer.places |= {name: ("x", row) for name, row in state.items()}
    writer.places |= {name: ("inputs", row) for row, name in enumerate(inputs)}
    writer.numbers[symbol("t")] = "t"
    for position, name in enumerate(constants):
        writer.numbers[name] = writer.name(f"constants[{position}]", None)
    writer.assign(0, expressions, add)
    return LaneCode(_HEADER + "".join(f"    {line}\n" for line in writer.lines), writer.rows)


@dataclass
class _Loop:
    """The body of one pass over the lanes, and the packs that it has computed so far."""

    lines: list[str] = field(default_factory=list)
    packs: dict[Expression, str] = field(default_factory=dict)


class _Writer:
    """Gives each subexpression a variable. Where a method takes a loop, None means a number, outside all loops."""

    def __init__(self, rows: int, positive: set[Expression], definitions: Mapping[Expression, Expression]) -> None:
        self.rows, self.positive, self.definitions = rows, positive, definitions
        self.lines: list[str] = []
        self.numbers: dict[Expression, str] = {}
        self.places: dict[Expression, tuple[str, int]] = {}
        self._names = itertools.count()

    def assign(self, first_row: int, expressions: Sequence[Expression], add: bool = False) -> None:
        loop = _Loop()
        values = [self._value(expression, loop) for expression in expressions]
        for row, value in enumerate(values, first_row):
            total = f"read(out, {row}, i) + {value}" if add else value
            loop.lines.append(f"write(out, {row}, i, {total})")
        self.lines += ["for i in packs_of(out):", *(f"    {line}" for line in loop.lines)]

    def name(self, text: str, loop: _Loop | None) -> str:
        name = f"v{next(self._names)}"
        (loop or self).lines.append(f"{name} = {text}")
        return name

    def _varies(self, expression: Expression) -> bool:
        return not expression.free_symbols <= self.numbers.keys()

    def _value(self, expression: Expression, loop: _Loop | None) -> str:
        if expression.is_number:
            return f"({float(expression)!r})"
        loop = loop if self._varies(expression) else None
        known = loop.packs if loop else self.numbers
        if expression not in known:
            known[expression] = self.name(self._text(expression, loop), loop)
        return known[expression]

    def _text(self, expression: Expression, loop: _Loop | None) -> str:
        kind, arguments, form = expression.func, expression.args, loop is not None
        if expression in self.definitions:
            # The definition may be one number, and this symbol is taken for a pack.
            return f"spread({self._value(self.definitions[expression], loop)})"
        if kind is sympy.Pow and arguments[1].is_Rational and arguments[1].q <= 2:
            return self._power(self._value(arguments[0], loop), arguments[1], loop)
        if loop and (expression in self.places or kind in _VECTORISED or kind in _SCALAR):
            pack = "read({}, {}, i)".format(*self._costly(expression))
            return f"where({pack} < 0.0, 0.0, {pack})" if expression in self.positive else pack
        if kind in _VECTORISED:
            return f"np.{_VECTORISED[kind]}({self._value(arguments[0], loop)})"
        if kind in _SCALAR:
            return f"math.{_SCALAR[kind]}({', '.join(self._value(each, loop) for each in arguments)})"
        if kind in _UNARY:
            return _UNARY[kind][form].format(self._value(arguments[0], loop))
        if kind in _ASSOCIATIVE:
            return self._fold(_ASSOCIATIVE[kind], arguments, loop)
        if kind is sympy.Heaviside:
            argument, at_zero = (self._value(each, loop) for each in arguments)
            return _STEP[form].format(argument, at_zero, _UNARY[sympy.sign][form].format(argument))
        raise InputError(
            f"Cannot compile {expression}, which arose from a formula or its derivative. Use a smooth form."
        )

    def _fold(self, forms: tuple[str, str], arguments: Sequence[Expression], loop: _Loop | None) -> str:
        """Numbers come first, so that they combine outside the loop."""
        first, *others = sorted(arguments, key=self._varies)
        total = self._value(first, loop)
        for argument in others:
            inside = loop if self._varies(argument) else None
            total = self.name(forms[inside is not None].format(total, self._value(argument, loop)), inside)
        return total

    def _power(self, base: str, exponent: Expression, loop: _Loop | None) -> str:
        """Whole and half powers by squaring and a root, which vectorise where pow() does not."""
        whole, half = divmod(abs(exponent.p), exponent.q)
        factors = [_SQRT[loop is not None].format(base)] * half
        for bit in range(whole.bit_length()):
            base = self.name(f"{base} * {base}", loop) if bit else base
            factors += [base] * (whole >> bit & 1)
        product = " * ".join(factors)
        return product if exponent > 0 else f"1.0 / ({product})"

    def _costly(self, expression: Expression) -> tuple[str, int]:
        """The array and row that hold a symbol, or a costly function, which is computed on first use."""
        if expression not in self.places:
            kind, arguments = expression.func, expression.args
            if kind in _VECTORISED:
                array, row = self._row_of(arguments[0])
                self.lines.append(f"elementary.{_VECTORISED[kind]}({array}, {row}, out, {self.rows})")
            else:
                operands = [
                    "{}[{}, i]".format(*self._row_of(each)) if self._varies(each) else self._value(each, None)
                    for each in arguments
                ]
                call = f"math.{_SCALAR[kind]}({', '.join(operands)})"
                self.lines += ["for i in range(out.shape[1]):", f"    out[{self.rows}, i] = {call}"]
            self.places[expression] = ("out", self.rows)
            self.rows += 1
        return self.places[expression]

    def _row_of(self, expression: Expression) -> tuple[str, int]:
        if expression in self.places and expression not in self.positive:
            return self.places[expression]
        row, self.rows = self.rows, self.rows + 1
        self.assign(row, [expression])
        return "out", row
