"""The terms that a regression fits the value of going on with, as a table of products and as lanes."""

import itertools
import math
from collections.abc import Iterable

import numpy as np

from esseen.kernels.american.option import Option
from esseen.kernels.arguments import require_choice
from esseen.kernels.compiling import jitted
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import Floats, Integers, packs_of
from esseen.kernels.packs import WIDTH, larger, read, where, write

BASES = ("payoff", "linear", "quadratic", "polynomial", "ranked")
"""The parts of a basis, which `LeastSquaresPolicy` describes."""

_RANKS, _HIGHEST_DEGREE, _MOST_POLYNOMIAL_TERMS, _MOST_TERMS = 6, 5, 70, 6000

Term = tuple[int, ...]
"""The variables whose product it is, in order."""


def usual_basis(option: Option) -> str:
    alike = not any(np.ptp(each) for each in (option.volatility, option.dividend)) and not np.ndim(option.correlation)
    if option.assets == 1:
        return "polynomial" if option.pays.kind != "formula" else "polynomial+payoff"
    if option.pays.kind == "geometric":
        return "payoff"
    if option.pays.kind == "max":
        return "ranked" if alike else "ranked+polynomial"
    return "polynomial+payoff" + "+ranked" * option.pays.switches


def table_of(basis: str, assets: int) -> Integers:
    """The top row counts the variables: the payoff, ranked prices and prices. They follow the constant, term 0.

    Each later row makes one more term, as the product of the two earlier terms that it names.
    """
    names = basis.split("+") if isinstance(basis, str) else [basis]
    for name in names:
        require_choice("basis", name, BASES)
    degree = max((_degree(name, assets) for name in names), default=0)
    if math.comb(assets + degree, degree) > _MOST_TERMS:
        raise InputError(f"With {assets} assets that basis has over {_MOST_TERMS:,} terms. Choose a smaller one.")
    counts = int("payoff" in names), min(assets, _RANKS) * ("ranked" in names), assets * (degree > 0)
    payoff, ranked, prices = np.split(np.arange(1, sum(counts) + 1), np.cumsum(counts[:2]))
    terms = {*_products(payoff, 3), *_products(prices, degree), *_products(ranked[:2], 4), *_products(ranked[:3], 3)}
    terms |= {(other, rank) for rank in ranked[3:] for other in (rank, ranked[0])}
    rows: dict[Term, int] = {(variable,): variable for variable in range(1, sum(counts) + 1)}
    table = [counts]
    for term in sorted(terms, key=lambda term: (len(term), term)):
        rows[term] = len(rows) + 1
        table.append((rows[term[:-1]], term[-1], 0))
    return np.array(table, np.int64)


def term_count(table: Integers) -> int:
    return int(table[0].sum()) + len(table)


def _degree(name: str, assets: int) -> int:
    if name != "polynomial":
        return {"linear": 1, "quadratic": 2}.get(name, 0)
    return max(n for n in range(1, _HIGHEST_DEGREE + 1) if n == 1 or math.comb(assets + n, n) <= _MOST_POLYNOMIAL_TERMS)


def _products(variables: Integers, degree: int) -> Iterable[Term]:
    return (term for n in range(2, degree + 1) for term in itertools.combinations_with_replacement(variables, n))


@jitted
def fill_terms(table: Integers, parameters: Floats, prices: Floats, payoff: Floats, terms: Floats, out: Floats) -> None:
    """Fill in the terms, which are 0 out of the money, and put their weighted sum in the top row of `out`.

    `parameters` has a centre and a factor for each variable, and then a weight for each term. If only the sum is
    wanted, `terms` may be one pack wide, and so stay in the nearest cache.
    """
    payoffs, ranks, singles = table[0, 0], table[0, 1], table[0, 2]
    first_rank, first_price, variables = 1 + payoffs, 1 + payoffs + ranks, payoffs + ranks + singles
    for lane in packs_of(payoff):
        place, g = lane if terms.shape[1] > WIDTH else 0, read(payoff, 0, lane)
        pays = where(g > 0.0, 1.0, 0.0)
        write(terms, 0, place, pays)
        if payoffs:
            write(terms, 1, place, g)
        for i in range(len(prices) if ranks else 0):
            price = read(prices, i, lane)
            for row in range(first_rank, first_rank + min(i, ranks)):
                held = read(terms, row, place)
                write(terms, row, place, larger(price, held))
                price = where(price > held, held, price)
            if i < ranks:
                write(terms, first_rank + i, place, price)
        for i in range(singles):
            write(terms, first_price + i, place, read(prices, i, lane))
        # Unsigned indices spare the test for a negative one.
        total = parameters[np.uint64(2 * variables)] * pays
        for row in range(1, 1 + variables):
            centre, factor = parameters[np.uint64(2 * row - 2)], parameters[np.uint64(2 * row - 1)]
            term = (read(terms, row, place) - centre) * factor * pays
            write(terms, row, place, term)
            total = total + parameters[np.uint64(2 * variables + row)] * term
        for product in range(1, len(table)):
            term = read(terms, table[product, 0], place) * read(terms, table[product, 1], place)
            write(terms, variables + product, place, term)
            total = total + parameters[np.uint64(3 * variables + product)] * term
        write(out, 0, lane, total)
