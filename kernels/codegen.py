"""Writes SymPy expressions as a compiled function over lanes.

The function is `void(t, x, inputs, constants, out)`. It fills the first rows of `out`, one for each expression, and
uses the rest as scratch. What does not vary over the lanes is computed once. Each costly function gets a scratch
row, and the operands of all those at one depth of nesting share their passes over the lanes. One last pass does all the
rest. That pass reads a pack before it writes it, so `x` may be `out` itself.
No name that a user wrote reaches the source: symbols become array positions.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy

from esseen.kernels.compiling import compile_source
from esseen.kernels.errors import InputError
from esseen.kernels.formula import TOO_DEEP, Expression, symbol
from esseen.kernels.lanes import LANE_FUNCTION

_Place = tuple[str, int]
"""An array of the lane function, and a row of it."""

_VECTORISED = {sympy.exp: "exp", sympy.log: "log", sympy.sin: "sin", sympy.cos: "cos", sympy.tanh: "tanh"}
_SCALAR = {sympy.atan: "atan", sympy.cosh: "cosh", sympy.sinh: "sinh", sympy.tan: "tan", sympy.Pow: "pow"}
_ROW_FUNCTIONS = _VECTORISED | _SCALAR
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
# Compiling is slow both for one very long loop and for very many loops.
_ROWS_IN_A_PASS = 32
_MOST_OPERATIONS = 20_000
# A call takes as long to compile as this many sums.
_OPERATIONS_IN_A_CALL = 20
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
    operations: int

    @property
    def function(self) -> Any:
        # Fitted to the times of long sums, dense diffusion matrices and many coordinates.
        lines = self.source.count("\n")
        return compile_source(
            self.source, "evaluate", LANE_FUNCTION.signature, seconds=lines / 700 + (lines / 3500) ** 2
        )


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
    try:
        writer.compute_costly(expressions)
        writer.assign(0, expressions, add)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    return LaneCode(_HEADER + "".join(f"    {line}\n" for line in writer.lines), writer.rows, writer.operations)


def _is_by_squaring(expression: Expression) -> bool:
    return bool(expression.is_Pow and expression.exp.is_Rational and expression.exp.q <= 2)


def _is_costly(expression: Expression) -> bool:
    return expression.func in _ROW_FUNCTIONS and not _is_by_squaring(expression)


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
        self.places: dict[Expression, _Place] = {}
        self.operations = 0
        self._depths: dict[Expression, int] = {}

    def compute_costly(self, expressions: Sequence[Expression]) -> None:
        """Give a row to each costly function that varies over the lanes, the innermost first."""
        for depth in range(1, max(map(self._depth, expressions), default=0) + 1):
            calls = [each for each, own in self._depths.items() if own == depth and _is_costly(each)]
            calls.sort(key=lambda call: _ROW_FUNCTIONS[call.func])
            rows = self._rows_of([each for call in calls for each in call.args if self._varies(each)])
            self._call_by_rows([call for call in calls if not call.is_Pow], rows)
            if powers := [self._scalar_power(call, rows) for call in calls if call.is_Pow]:
                self.lines += ["for i in range(out.shape[1]):", *powers]

    def _call_by_rows(self, calls: Sequence[Expression], rows: Mapping[Expression, _Place]) -> None:
        """Calls of one function on neighbouring rows share a line, so a long sum of them compiles as fast as one."""
        # Two symbols may stand for one row, so two calls may share a key, and then a result.
        key_of = {call: (_ROW_FUNCTIONS[call.func], *rows[call.args[0]]) for call in calls}
        targets = {key: row for row, key in enumerate(sorted(set(key_of.values())), self.rows)}
        self.places |= {call: ("out", targets[key]) for call, key in key_of.items()}
        self.rows += len(targets)
        for _, run in itertools.groupby(targets, lambda key: (*key[:2], key[2] - targets[key])):
            keys = list(run)
            (name, array, source), target = keys[0], targets[keys[0]]
            loop, k = (f"for k in range({len(keys)}): ", " + k") if keys[1:] else ("", "")
            self.lines.append(f"{loop}elementary.{name}({array}, {source}{k}, out, {target}{k})")
            self._count(_OPERATIONS_IN_A_CALL)

    def _scalar_power(self, call: Expression, rows: Mapping[Expression, _Place]) -> str:
        operands = ["{}[{}, i]".format(*rows[each]) if each in rows else self._value(each, None) for each in call.args]
        self._count(_OPERATIONS_IN_A_CALL)
        row, self.rows = self.rows, self.rows + 1
        self.places[call] = ("out", row)
        return f"    out[{row}, i] = math.pow({', '.join(operands)})"

    def assign(self, first_row: int, expressions: Sequence[Expression], add: bool = False) -> None:
        loop = _Loop()
        values = [self._value(expression, loop) for expression in expressions]
        for row, value in enumerate(values, first_row):
            total = f"read(out, {row}, i) + {value}" if add else value
            loop.lines.append(f"write(out, {row}, i, {total})")
        self.lines += ["for i in packs_of(out):", *(f"    {line}" for line in loop.lines)]

    def name(self, text: str, loop: _Loop | None) -> str:
        name = f"v{self.operations}"
        self._count(1)
        (loop or self).lines.append(f"{name} = {text}")
        return name

    def _count(self, operations: int) -> None:
        self.operations += operations
        if self.operations > _MOST_OPERATIONS:
            raise InputError(
                f"These formulas, with any derivatives, are past the limit of {_MOST_OPERATIONS:,} operations in one "
                "step. Use fewer terms, coordinates or parameters."
            )

    def _depth(self, expression: Expression) -> int:
        """How deep the costly functions that vary are nested in it."""
        if expression not in self._depths:
            parts = [self.definitions[expression]] if expression in self.definitions else expression.args
            own = _is_costly(expression) and self._varies(expression)
            self._depths[expression] = own + max(map(self._depth, parts), default=0)
        return self._depths[expression]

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
        if _is_by_squaring(expression):
            return self._power(self._value(arguments[0], loop), arguments[1], loop)
        if expression in self.places:
            pack = "read({}, {}, i)".format(*self.places[expression])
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

    def _rows_of(self, operands: Sequence[Expression]) -> dict[Expression, _Place]:
        """The array and row of each. Those that have none yet are computed."""
        rows = {each: self.places[each] for each in operands if each in self.places and each not in self.positive}
        if missing := [each for each in dict.fromkeys(operands) if each not in rows]:
            rows |= {each: ("out", row) for row, each in enumerate(missing, self.rows)}
            for first in range(0, len(missing), _ROWS_IN_A_PASS):
                self.assign(self.rows + first, missing[first : first + _ROWS_IN_A_PASS])
            self.rows += len(missing)
        return rows
