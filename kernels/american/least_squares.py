"""Longstaff and Schwartz (2001): regress the value of going on, date by date, on the paths that are in the money."""

import functools
from typing import Any

import numpy as np
from numba import types

from esseen.kernels.american.assets import PriceFunction
from esseen.kernels.american.basis import fill_terms, table_of, term_count, usual_basis
from esseen.kernels.american.option import QUOTING, Contract, Option, quote, quotes_in
from esseen.kernels.american.paths import NOISE_LANES, ONWARD, RULE_FUNCTION, noise_rows, set_time
from esseen.kernels.american.policy import Policy
from esseen.kernels.american.threads import cores, on_all_cores
from esseen.kernels.american.training import FITTED_PATHS
from esseen.kernels.compiling import jitted, kernel, part
from esseen.kernels.forecast import Forecast, Progress
from esseen.kernels.lanes import (
    BITS,
    CUBE,
    INDICES,
    KEY,
    LANES,
    MATRIX,
    TABLE,
    Floats,
    Integers,
    LaneFunction,
    Words,
    aligned_zeros,
    packs_of,
)
from esseen.kernels.noise import GAUSSIAN, NOISE_FUNCTION, NoiseFunction, new_bits, noise_part
from esseen.kernels.packs import WIDTH, lane_sum, read, spread, where, write
from esseen.kernels.philox import draw_key
from esseen.kernels.uncounted_arrays import reshaped

_MOST_VALUES = 2**27
_RIDGE = 1e-11
# Each group of paths has its own sums, so that their rounding does not depend on the threads.
_MOST_GROUPS, _MOST_SUMS = 32, 2**18
# With few assets a path keeps its quotes for the next turn, which costs less than computing them again.
_MOST_KEPT_PRICES = 8

_Turn = tuple[int, float, float, float, float, float]
"""The date, its `when` and that of the next, the discount from there, and the share and deviation of z's bridge."""
_TURN = types.Tuple((types.int64, *[types.float64] * 5))

_Scratch = tuple[Floats, Floats, Floats, Floats, Words]
"""A thread's rows for the quotes, the draws, the terms and the cash flow, the value of going on, and the bits."""
_SCRATCH = types.Tuple((MATRIX, MATRIX, MATRIX, MATRIX, BITS))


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
        self.rule = rules, table, terms + 1
        sums = np.empty((min(blocks, _MOST_GROUPS, _MOST_SUMS // terms**2 + 2), terms + 1, terms + 1))
        shares = [each for each in np.array_split(np.arange(len(sums)), cores()) if each.size]
        prices = option.assets if self.with_prices else 0
        kept_rows = 1 + prices if prices <= _MOST_KEPT_PRICES else 0
        state, key = aligned_zeros((blocks, option.assets + 1 + kept_rows, LANES)), draw_key(rng)
        scratch = [_new_scratch(option, terms) for _ in shares]
        fixed = *option.quoting(self.with_prices), noise_part(), key, table, rules, state, sums
        turns, is_lower = _turns(option), np.tri(terms + 1, dtype=bool)
        with on_all_cores() as pool:
            for date in Forecast("regressing").over(range(option.dates, 0, -1), progress):
                sums[:] = 0
                step = functools.partial(_step_back, *fixed, turns[date - 1])
                list(pool.map(step, shares, scratch) if shares[1:] else map(step, shares, scratch))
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


@part(RULE_FUNCTION.signature)
def _by_regression(
    parameters: Floats, table: Integers, _: Floats, __: Floats, prices: Floats, payoff: Floats, out: Floats
) -> None:
    fill_terms(table, parameters, prices, payoff, reshaped(out[ONWARD + 1 :], len(out) - 1, WIDTH), out)


def _new_scratch(option: Option, terms: int) -> _Scratch:
    """The rows of the terms are a pack too long, or they would all compete for the same few places in the cache."""
    quotes, draws = aligned_zeros((option.quote_rows, LANES)), aligned_zeros((option.assets, LANES))
    return quotes, draws, aligned_zeros((terms + 1, LANES + WIDTH)), aligned_zeros((1, LANES)), new_bits(NOISE_LANES)


@kernel(*QUOTING, NOISE_FUNCTION, KEY, TABLE, MATRIX, CUBE, CUBE, _TURN, INDICES, _SCRATCH, allocates=False)
def _step_back(
    to_prices: PriceFunction,
    pay: LaneFunction,
    contract: Contract,
    draw: NoiseFunction,
    key: Words,
    table: Integers,
    rules: Floats,
    blocks: Floats,
    sums: Floats,
    turn: _Turn,
    groups: Integers,
    scratch: _Scratch,
) -> None:
    """For each block of these groups: apply the rule of the next date, go back to this one, and add to the sums.

    A block holds z, then the cash flow of the policy so far, discounted to the date of z, and then any quotes that it
    keeps: the payoff and the prices.
    """
    date, when, later, discount, kept, deviation = turn
    quote_rows, draws, terms, onward, bits = scratch
    assets, noise = len(draws), reshaped(draws, noise_rows(draws.size), NOISE_LANES)
    quotes, one_pack = quotes_in(quote_rows, assets), reshaped(terms, len(terms), WIDTH)
    for group in groups:
        for block in range(group * len(blocks) // len(sums), (group + 1) * len(blocks) // len(sums)):
            state = blocks[block]
            payoff, prices = state[assets + 1 : assets + 2], state[assets + 2 :]
            if kept:
                if not len(payoff):
                    set_time(quotes, later)
                    quote(to_prices, pay, contract, state, quotes)
                    _, _, prices, payoff = quotes
                fill_terms(table, rules[date + 1], prices, payoff, one_pack, onward)
                _exercise(state, assets, payoff, onward, discount)
            draw(GAUSSIAN, key, block * LANES, date * len(noise), bits, noise, 0)
            for row in range(assets):
                for lane in packs_of(state):
                    write(state, row, lane, kept * read(state, row, lane) + deviation * read(draws, row, lane))
            set_time(quotes, when)
            quote(to_prices, pay, contract, state, quotes)
            for row in range(assets + 1, len(state)):
                if row == assets + 1:
                    _copy_row(quotes[3], 0, state, row)
                else:
                    _copy_row(quotes[2], row - assets - 2, state, row)
            fill_terms(table, rules[date], quotes[2], quotes[3], terms, onward)
            _copy_row(state, assets, terms, len(terms) - 1)
            _add_products(terms, state.shape[1], sums[group])


@jitted
def _exercise(state: Floats, row: int, payoff: Floats, onward: Floats, discount: float) -> None:
    """The cash flow in this row becomes the payoff where the rule stops, and is discounted by one date."""
    for lane in packs_of(state):
        g, held = read(payoff, 0, lane), read(state, row, lane)
        write(state, row, lane, discount * where(g < read(onward, 0, lane), held, where(g == 0.0, held, g)))


@jitted
def _copy_row(rows: Floats, source: int, out: Floats, target: int) -> None:
    for lane in packs_of(rows):
        write(out, target, lane, read(rows, source, lane))


@jitted
def _add_products(rows: Floats, lanes: int, sums: Floats) -> None:
    """The lower triangle gains the inner products of the rows. Two at once share the loads of one row."""
    for i in range(len(rows)):
        for j in range(0, i + 1, 2):
            k = min(j + 1, i)
            first = second = spread(0.0)
            for lane in range(0, lanes, WIDTH):
                x = read(rows, i, lane)
                first, second = first + x * read(rows, j, lane), second + x * read(rows, k, lane)
            sums[i, j] += lane_sum(first)
            if k > j:
                sums[i, k] += lane_sum(second)
