"""What an option pays: a named payoff or a formula, as a lane function of the prices. Solvers see only its values."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from esseen.kernels import elementary
from esseen.kernels.arguments import finite_array, number
from esseen.kernels.compiling import by_address, part
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import LANE_FUNCTION, Floats, packs_of
from esseen.kernels.packs import larger, read, where, write

if TYPE_CHECKING:
    from esseen.kernels.codegen import LaneCode

PAYOFFS = ("put", "call", "geometric-put", "geometric-call", "arithmetic-put", "arithmetic-call", "max-call")
"""The payoffs that have a name. A geometric or arithmetic one is on the weighted mean of the prices."""

_KINDS = ("arithmetic", "geometric", "max")
_GEOMETRIC, _MAX = _KINDS.index("geometric"), _KINDS.index("max")
_WEIGHT_ROUNDING = 1e-9
_MOST_TERMS_SHOWN = 10


@dataclass(frozen=True)
class Payoff:
    """`kind` is "arithmetic" (one asset too), "geometric", "max" or "formula". `text` is in the prices x1, x2...

    It `switches` if it picks the highest or lowest of several assets, or jumps.
    """

    kind: str
    text: str
    constants: Floats
    switches: bool
    code: "LaneCode | None" = None

    @property
    def function(self) -> Any:
        return by_address(self.code.function) if self.code else _named_payoff()

    @property
    def rows(self) -> int:
        return self.code.rows if self.code else 2


@part(LANE_FUNCTION.signature)
def _named_payoff(_: float, prices: Floats, logs: Floats, constants: Floats, out: Floats) -> None:
    """The constants are the kind, the side, the strike and the weights."""
    kind, side, strike = constants[0], constants[1], constants[2]
    x = logs if kind == _GEOMETRIC else prices
    row = 1 if kind == _GEOMETRIC else 0
    for lane in packs_of(x):
        level = read(x, 0, lane)
        if kind == _MAX:
            for i in range(1, len(x)):
                level = larger(read(x, i, lane), level)
        else:
            level = constants[3] * level
            for i in range(1, len(x)):
                level = level + constants[3 + i] * read(x, i, lane)
        write(out, row, lane, level)
    if kind == _GEOMETRIC:
        elementary.exp(out, 1, out, 0)
    for lane in packs_of(x):
        gain = side * (read(out, 0, lane) - strike)
        write(out, 0, lane, where(gain < 0.0, 0.0, gain))


def assets_named(payoff: str) -> int:
    """The highest number of an asset in a formula, or 1."""
    return max(map(int, re.findall(r"\bx(\d{1,9})\b", payoff)), default=1)


def read_payoff(payoff: str, assets: int, strike: float | None, weights: ArrayLike | None) -> Payoff:
    kind, _, side = payoff.rpartition("-")
    if weights is not None and (payoff not in PAYOFFS or kind not in ("arithmetic", "geometric")):
        what = payoff if payoff in PAYOFFS else "formula"
        raise InputError(f"A {what} has no weights. Leave them out, or choose a basket's payoff.")
    if payoff not in PAYOFFS:
        return _from_formula(payoff, assets, strike)
    if strike is None:
        raise InputError(f"A {payoff} needs a strike.")
    if not kind and assets > 1:
        raise InputError(f"A {payoff} is on one asset. For several, put arithmetic- or geometric- first.")
    kind, strike = kind or "arithmetic", number("strike", strike)
    shares = np.full(assets, 1 / assets) if weights is None else _read_weights(kind, weights, assets)
    constants = np.array([_KINDS.index(kind), 1 if side == "call" else -1, strike, *shares])
    return Payoff(kind, _spelled_out(kind, side, strike, shares), constants, kind == "max" and assets > 1)


def _from_formula(text: str, assets: int, strike: float | None) -> Payoff:
    # SymPy is slow to import, and a named payoff does without it.
    import sympy

    from esseen.kernels.codegen import generate, rows_of
    from esseen.kernels.formula import parse, symbol

    if not re.search(r"\bx\d*\b", text):
        raise InputError(
            f"Unknown payoff {text!r}. Choose from {', '.join(map(repr, PAYOFFS))}, or give a formula in the prices "
            "x1, x2..., such as 'max(x1 - x2 - 5, 0)'."
        )
    prices, named_strike = [symbol(f"x{i + 1}") for i in range(assets)], symbol("strike")
    names = {each.name: each for each in [*prices, named_strike]} | ({"x": prices[0]} if assets == 1 else {})
    expression = parse(text, names, advice=f"there {'is 1 asset' if assets == 1 else f'are {assets} assets'}")
    if (named_strike in expression.free_symbols) != (strike is not None):
        problem = "names the strike. Give it" if strike is None else "has no use for a strike. Leave it out"
        raise InputError(f"The formula {text!r} {problem}.")
    # Nobody exercises at a loss.
    floored = sympy.Max(expression, 0)
    shown = " ".join(text.split())
    shown = shown if floored == expression else f"max({shown}, 0)"
    constants = np.array([0.0 if strike is None else number("strike", strike)])
    code = generate([floored], state=rows_of(prices), inputs=[], constants=[named_strike])
    switches = expression.has(sympy.Heaviside, sympy.sign) or any(
        len({frozenset(each.free_symbols - {named_strike}) for each in choice.args} - {frozenset()}) > 1
        for choice in expression.atoms(sympy.Max, sympy.Min)
    )
    return Payoff("formula", re.sub(r"\bstrike\b", f"{constants[0]:.10g}", shown), constants, switches, code)


def for_each_asset(name: str, value: ArrayLike, assets: int) -> Floats:
    values = finite_array(name, value)
    if values.size not in (1, assets):
        raise InputError(f"{name} needs one number, or one for each of the {assets} assets, not {values.size}.")
    return np.full(assets, values.ravel())


def _read_weights(kind: str, weights: ArrayLike, assets: int) -> Floats:
    shares = for_each_asset("weights", weights, assets)
    if shares.min() < 0 or not shares.any():
        raise InputError("weights must not be negative, and must not all be 0. Give a spread as a formula.")
    if abs(shares.sum() - 1) > _WEIGHT_ROUNDING:
        total = f"{shares.sum():.12g}"
        advice = f"The weights must sum to 1, and these sum to {total}. For a weighted mean, divide them by {total}."
        if kind == "arithmetic":
            advice += " For the weighted sum, give the payoff as a formula, such as 'max(x1 + x2 - strike, 0)'."
        raise InputError(advice)
    return shares


def _spelled_out(kind: str, side: str, strike: float, weights: Floats) -> str:
    """The middle terms of a long one are left out."""
    term, joint, whole = {
        "arithmetic": ("{weight:.10g}*x{i}", " + ", "({})"),
        "geometric": ("x{i}^{weight:.10g}", " * ", "{}"),
        "max": ("x{i}", ", ", "max({})"),
    }[kind]
    terms = [term.format(i=i, weight=weight) for i, weight in enumerate(weights, 1)]
    if len(terms) > _MOST_TERMS_SHOWN:
        terms[2:-1] = ["..."]
    level = "x" if len(weights) == 1 else whole.format(joint.join(terms))
    if side == "put":
        return f"max({strike:.10g} - {level}, 0)"
    return f"max({level} {'+' if strike < 0 else '-'} {abs(strike):.10g}, 0)"
