"""Longstaff and Schwartz (2001): regress the value of going on, date by date, on the paths that are in the money."""

import functools
from typing import Any

import numpy as np
from numba import types

from esseen.kernels.american.basis import fill_terms, table_of, term_count, usual_basis
from esseen.kernels.american.option import CONTRACT, Contract, Option, Quotes, new_quotes, quote
from esseen.kernels.american.paths import ONWARD, RULE_FUNCTION, new_bits, noise_rows, set_time
from esseen.kernels.american.policy import Policy
from esseen.kernels.american.threads import cores, on_all_cores
from esseen.kernels.american.training import FITTED_PATHS
from esseen.kernels.codegen import LANE_FUNCTION, LaneFunction
from esseen.kernels.compiling import any_int, jitted, kernel, part
from esseen.kernels.forecast import Forecast, Progress
from esseen.kernels.lanes import (
    CUBE,
    INDICES,
    KEY,
    LANES,
    MATRIX,
    TABLE,
    Floats,
    Integers,
    Words,
    aligned_zeros,
    new_rows,
    packs_of,
)
from esseen.kernels.noise import GAUSSIAN, fill_noise
from esseen.kernels.packs import lane_sum, read, spread, where, write
from esseen.kernels.philox import draw_key
from esseen.kernels.uncounted_arrays import borrowed, keep_alive

_MOST_VALUES = 2**27
_RIDGE = 1e-11
# Each group of paths has its own sums, so that their rounding does not depend on the threads.
_MOST_GROUPS, _MOST_SUMS = 32, 2**18

_Turn = tuple[int, float, float, float, float, float]
"""The date, its `when` and that of the next, the discount from there, and the share and deviation of z's bridge."""
_TURN = types.Tuple((types.int64, *[types.float64] * 5))


def most_fitted_paths(option: Option) -> int:
    return _MOST_VALUES // (option.assets + 10)


class LeastSquaresPolicy(Policy):
    """Fits an exercise rule on `paths` paths, which a Brownian bridge generates backwards, so that none is stored.

    `basis` joins names from `BASES` with +. "payoff" is g, g^2 and g^3. "linear" and "quadratic" are the polynomials in
    the prices of degree 1 and 2, and "polynomial" those of the highest degree up to 5 that makes at most 70 terms.
    "ranked" has degree 4 in the two highest prices and 3 with the third, and for each of the next three its first two
    powers and its product with the highest.
    """

    def __init__(
        self,
        option: Option,
        rng: np.random.Generator,
        *,
        paths: int = 100_000,
        basis: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.basis = usual_basis(option) if basis is None else basis
        table = table_of(self.basis, option.assets)
        super().__init__(option, with_prices=self.basis != "payoff")
        blocks = -(-option.path_count(FITTED_PATHS, paths, most_fitted_paths(option)) // LANES)
        variables, terms = int(table[0].sum()), term_count(table)
        # For each date: the centre and factor of each variable, and then the coefficient of each term.
        rules = np.zeros((option.dates + 2, 2 * variables + terms))
        scalings, coefficients = rules[:, : 2 * variables].reshape(len(rules), -1, 2), rules[:, 2 * variables :]
        scalings[:] = 0, 1 / option.spread
        self.rule = rules, table, np.empty((0, option.assets)), terms + 1
        sums = np.empty((min(blocks, _MOST_GROUPS, _MOST_SUMS // terms**2 + 2), terms + 1, terms + 1))
        shares = [each for each in np.array_split(np.arange(len(sums)), cores()) if each.size]
        state, key = aligned_zeros((blocks, option.assets + 1, LANES)), draw_key(rng)
        turns, is_lower = _turns(option), np.tri(terms + 1, dtype=bool)
        with on_all_cores() as pool:
            for date in Forecast("regressing").over(range(option.dates, 0, -1), progress):
                sums[:] = 0
                step = functools.partial(
                    _step_back, option.pays.function, self.contract, table, rules, turns[date - 1], key, state, sums
                )
                list(pool.map(step, shares) if shares[1:] else map(step, shares))
                total = sums.sum(axis=0)
                total = np.where(is_lower, total, total.T)
                option.require_defined(total)
                if date < option.dates:
                    coefficients[date] = _regress(total[:-1, :-1], total[:-1, -1])
                scalings[date - 1] = _standardised(scalings[date], total)

    @property
    def _decide(self) -> Any:
        return _by_regression()


def _turns(option: Option) -> list[_Turn]:
    """For each date. The last has no later one, so z there is drawn afresh."""
    now, later = option.times[1:], np.append(option.times[2:], 1.0)
    kept = (now < 1) * option.clock(now) / option.clock(later)
    deviation = np.sqrt(option.clock(now) * (1 - kept))
    columns = np.column_stack([option.when(now), option.when(later), option.discount(later - now), kept, deviation])
    return list(zip(range(1, len(now) + 1), *columns.T.tolist(), strict=True))


def _regress(gram: Floats, products: Floats) -> Floats:
    # With fewer paths than terms the fit is noise. Going on is then the safe choice.
    if gram[0, 0] <= 2 * len(gram):
        return np.append(np.finfo(float).max, np.zeros(len(gram) - 1))
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += _RIDGE * gram.diagonal() + 1e-300
    return np.asarray(np.linalg.solve(ridged, products), dtype=np.float64)


def _standardised(scaling: Floats, sums: Floats) -> Floats:
    """Centres and factors that suit the paths of this date, and so nearly those of the date before.

    Without them the powers of a variable would be too alike for the normal equations.
    """
    if (count := sums[0, 0]) < 10:
        return scaling
    means, squares = sums[0, 1 : len(scaling) + 1] / count, sums.diagonal()[1 : len(scaling) + 1] / count
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    centres, factors = scaling.T
    return np.column_stack([centres + means / factors, factors / np.where(deviations > 1e-6, deviations, 1)])


@jitted
def _estimate(parameters: Floats, table: Integers, prices: Floats, payoff: Floats, out: Floats) -> None:
    """The top row of `out` gets the value of going on. Its last row is not used."""
    fill_terms(table, parameters, prices, payoff, out)
    first = len(parameters) - (len(out) - 1)
    for lane in packs_of(out):
        onward = spread(0.0)
        for term in range(len(out) - 1):
            onward = onward + parameters[first + term] * read(out, term, lane)
        write(out, ONWARD, lane, onward)


@part(RULE_FUNCTION.signature)
def _by_regression(
    parameters: Floats, table: Integers, _: Floats, __: Floats, prices: Floats, payoff: Floats, out: Floats
) -> None:
    _estimate(parameters, table, prices, payoff, out)


@kernel(LANE_FUNCTION, CONTRACT, TABLE, MATRIX, _TURN, KEY, CUBE, CUBE, INDICES)
def _step_back(
    pay: LaneFunction,
    contract: Contract,
    table: Integers,
    rules: Floats,
    turn: _Turn,
    key: Words,
    blocks: Floats,
    sums: Floats,
    groups: Integers,
) -> None:
    """Take each block of these groups back one date, and add to its group's sums."""
    owned = (
        new_quotes(contract, LANES, any_int(1)),
        new_rows(sums.shape[1], LANES),
        new_rows(blocks.shape[1] - 1, LANES),
        new_bits(),
    )
    quotes, terms, draws, bits = borrowed(owned)
    contract, table, rules, key, blocks, sums = borrowed((contract, table, rules, key, blocks, sums))
    noise = noise_rows(draws, draws.size)
    for group in groups:
        for block in range(group * len(blocks) // len(sums), (group + 1) * len(blocks) // len(sums)):
            fill_noise(any_int(GAUSSIAN), key, block * LANES, turn[0] * len(noise), bits, noise, any_int(0))
            _take_back(pay, contract, table, rules, turn, draws, blocks[block], quotes, terms)
            _add_products(terms, sums[group])
    keep_alive(owned)


@jitted
def _take_back(
    pay: LaneFunction,
    contract: Contract,
    table: Integers,
    rules: Floats,
    turn: _Turn,
    draws: Floats,
    state: Floats,
    quotes: Quotes,
    terms: Floats,
) -> None:
    """Apply the rule of the next date, go back to this one, and fill `terms`, with the cash flow as their last row.

    `state` holds z and, in its last row, the cash flow of the policy so far, discounted to the date of z.
    """
    (date, when, later, discount, kept, deviation), (_, _, prices, payoff) = turn, quotes
    if kept:
        set_time(quotes, later)
        quote(pay, contract, state, quotes)
        _estimate(rules[date + 1], table, prices, payoff, terms)
        for lane in packs_of(state):
            g, held = read(payoff, 0, lane), read(state, len(draws), lane)
            flow = where(g < read(terms, ONWARD, lane), held, where(g == 0.0, held, g))
            write(state, len(draws), lane, discount * flow)
    for row in range(len(draws)):
        for lane in packs_of(state):
            write(state, row, lane, kept * read(state, row, lane) + deviation * read(draws, row, lane))
    set_time(quotes, when)
    quote(pay, contract, state, quotes)
    fill_terms(table, rules[date], prices, payoff, terms)
    for lane in packs_of(state):
        write(terms, len(terms) - 1, lane, read(state, len(draws), lane))


@jitted
def _add_products(rows: Floats, sums: Floats) -> None:
    """The lower triangle gains the inner products of the rows."""
    for i in range(len(rows)):
        for j in range(i + 1):
            total = spread(0.0)
            for lane in packs_of(rows):
                total = total + read(rows, i, lane) * read(rows, j, lane)
            sums[i, j] += lane_sum(total)
