"""Recognises a drift that is inflow - speed x, whatever its two parameters are called."""

from collections.abc import Sequence

import sympy

from esseen.kernels.formula import Expression, symbol

INFLOW, SPEED = sympy.Dummy("inflow"), sympy.Dummy("speed")


def in_inflow_and_speed(drift: Expression, names: Sequence[str]) -> dict[str, Expression] | None:
    """The two parameters of a drift that is inflow - speed x, if both are defined at every speed other than 0."""
    x, unknowns = symbol("x"), [symbol(name) for name in names]
    if len(names) != 2 or drift.has(symbol("t")) or not drift.is_polynomial(x) or sympy.degree(drift, x) != 1:
        return None
    if not drift.is_rational_function(*unknowns):
        return None
    equations = [drift.subs(x, 0) - INFLOW, drift.diff(x) + SPEED]
    numerators = [sympy.numer(sympy.together(each)) for each in equations]
    # Higher powers have several solutions, which can take long to find.
    if any(sympy.degree(each, unknown) > 1 for each in numerators for unknown in unknowns):
        return None
    solutions = sympy.solve(equations, unknowns, dict=True)
    if len(solutions) != 1 or len(solutions[0]) != 2:
        return None
    solved = {name: sympy.cancel(solutions[0][symbol(name)]) for name in names}
    denominators = [sympy.denom(each) for each in solved.values()]
    return solved if all(each.is_number or (each / SPEED).is_number for each in denominators) else None
