"""The one kernel that follows paths forward under an exercise rule, for lower bounds and for nested simulation."""

import math
from collections.abc import Callable

import numpy as np
from numba import types

from esseen.kernels.american.assets import PriceFunction, multiply
from esseen.kernels.american.option import QUOTING, Contract, Quotes, quote, quotes_in
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.lanes import (
    BITS,
    KEY,
    LANES,
    MATRIX,
    TABLE,
    VECTOR,
    Floats,
    Integers,
    LaneFunction,
    Words,
    aligned_zeros,
    load,
    packs_of,
)
from esseen.kernels.noise import DRAWS_PER_COUNTER, GAUSSIAN, NOISE_FUNCTION, NoiseFunction
from esseen.kernels.packs import WIDTH, any_lane, lane_sum, larger, read, spread, where, write
from esseen.kernels.uncounted_arrays import reshaped

RuleFunction = Callable[[Floats, Integers, Floats, Floats, Floats, Floats, Floats], None]
"""`rule(parameters, table, state, draws, prices, payoff, out)` fills the rows of `out` below, and may use later ones.

`state` is z and then its projections, and `draws` holds the standard normals of the next step, projected likewise.
"""
ONWARD, HEDGE, LINEAR, CEILING = range(4)
"""The value of going on. If the rule has projections: a martingale's next increment, the part of it that is odd in
the draws, and the payoff above which the rule has lost track of it."""

RULE_FUNCTION = types.FunctionType(types.void(VECTOR, TABLE, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX))

Rule = tuple[Floats, Integers, int]
"""The parameters at each step, the table, and the rows of the rule's `out`."""
_RULE = types.Tuple((MATRIX, TABLE, types.int64))
# The drivers start with these. The last is the matrix that projects z, or None for a rule that has no hedge.
_POLICY = *QUOTING, RULE_FUNCTION, _RULE, MATRIX
_SCRATCH = types.Tuple((MATRIX, BITS, KEY))

WHEN, DISCOUNT, DEVIATION, IS_DATE = range(4)
"""The columns of a grid, which has a row for each step from today on. The deviation is of z's next increment."""

# The rows of a ledger. They lie below the state, so that they move with it.
_NUMBER, _ALIVE, _MARTINGALE, _VALUE, _BEST = range(_LEDGER_ROWS := 5)
# Noise comes in units of LANES draws, however few lanes are left.
NOISE_LANES = LANES // DRAWS_PER_COUNTER
# More than any step takes, so that no two steps share a draw.
_DRAWS_IN_A_STEP = 2**20
# Paths that have stopped give up their lanes once they hold this share of them.
_IDLE_SHARE = 0.4
# The last few paths of a block are slow, so a block is as wide as keeps about this many values in the cache.
_CACHED_VALUES = 2**15


def block_lanes(paths: int, assets: int, rule_rows: int, projections: int) -> int:
    """How many paths `follow` takes at once. This decides which draws each path gets."""
    units = max(_CACHED_VALUES // (4 * assets + rule_rows + projections) // NOISE_LANES, 1)
    return min(units, math.ceil(paths / NOISE_LANES)) * NOISE_LANES


def new_memory(assets: int, top: int, rows: int, lanes: int) -> Floats:
    """For `_divided`, where z and its projections take `top` rows, and the rule and the quotes so many `rows`.

    Noise comes in whole units, which may reach past the draws into rows that are not in use then, or into the spare
    ones at the end.
    """
    spare = math.ceil(LANES / lanes)
    return aligned_zeros((2 * top + _LEDGER_ROWS + assets + rows + spare, lanes))


@jitted
def _divided(memory: Floats, assets: int, top: int, rule_rows: int) -> tuple[Floats, Floats, Floats, Quotes]:
    """The state with its ledger, the draws, the rule's `out` with one more row for each asset, and the quotes."""
    draws = top + _LEDGER_ROWS
    work = draws + top
    quotes = work + rule_rows + assets
    return memory[:draws], memory[draws:work], memory[work:quotes], quotes_in(memory[quotes:], assets)


@jitted
def fill_row(rows: Floats, row: int, value: float) -> None:
    for lane in packs_of(rows):
        write(rows, row, lane, value)


@jitted
def set_time(quotes: Quotes, when: float) -> None:
    fill_row(quotes[0], 0, when)


@jitted
def noise_rows(normals: int) -> int:
    """How many rows of NOISE_LANES `fill_noise` takes for so many normals."""
    return (normals + LANES - 1) // LANES * DRAWS_PER_COUNTER


@jitted
def _project(projection: Floats | None, rows: Floats) -> None:
    if projection is not None:
        multiply(projection, rows, rows[projection.shape[1] :])


@jitted
def _settle(state: Floats, top: int, payoff: Floats, onward: Floats, discount: float, last: bool) -> float:
    """Stop the paths that exercise, and count those that go on. A payoff that is not finite spoils its path's value."""
    going_on = spread(0.0)
    for lane in packs_of(state):
        g, alive = read(payoff, 0, lane), read(state, top + _ALIVE, lane)
        net, best = discount * g - read(state, top + _MARTINGALE, lane), read(state, top + _BEST, lane)
        stops = alive if last else where(g < read(onward, ONWARD, lane), 0.0, where(g > 0.0, alive, 0.0))
        write(state, top + _VALUE, lane, read(state, top + _VALUE, lane) + stops * net)
        write(state, top + _BEST, lane, larger(net, best))
        write(state, top + _ALIVE, lane, alive - stops)
        going_on = going_on + (alive - stops)
    return lane_sum(going_on)


@jitted
def _hedge(
    to_prices: PriceFunction,
    pay: LaneFunction,
    contract: Contract,
    grid: Floats,
    step: int,
    state: Floats,
    draws: Floats,
    work: Floats,
    quotes: Quotes,
) -> None:
    """Add the rule's increment to the martingale.

    Far in the money a network goes on linearly where a lognormal payoff g does not, which would give heavy tails.
    There (g(z + dz) - g(z - dz)) / 2, whose conditional mean is 0 too, takes the place of the odd part.
    The last rows of `work`, one for each asset, are scratch.
    """
    top, payoff, any_far = len(draws), quotes[3], False
    for lane in packs_of(state):
        far = where(read(payoff, 0, lane) > read(work, CEILING, lane), 1.0, 0.0)
        any_far |= any_lane(far > 0.0)
        write(work, CEILING, lane, far)
        write(work, HEDGE, lane, read(work, HEDGE, lane) - far * read(work, LINEAR, lane))
    if any_far:
        set_time(quotes, grid[step + 1, WHEN])
        mirrored = work[len(work) - len(quotes[2]) :]
        for sign in (1.0, -1.0):
            _move(state, sign * grid[step, DEVIATION], draws[: len(mirrored)], mirrored)
            quote(to_prices, pay, contract, mirrored, quotes)
            for lane in packs_of(state):
                odd = (sign / 2) * read(work, CEILING, lane) * read(payoff, 0, lane)
                write(work, HEDGE, lane, read(work, HEDGE, lane) + odd)
    for lane in packs_of(state):
        change = grid[step, DISCOUNT] * read(work, HEDGE, lane)
        write(state, top + _MARTINGALE, lane, read(state, top + _MARTINGALE, lane) + change)


@jitted
def _move(state: Floats, deviation: float, draws: Floats, out: Floats) -> None:
    for row in range(len(draws)):
        for lane in packs_of(draws):
            write(out, row, lane, read(state, row, lane) + deviation * read(draws, row, lane))


@jitted
def _retire(state: Floats, top: int, order: Words, out: Floats) -> int:
    """Write out each path's values so far, and pack those that go on into the fewest lanes. Returns how many."""
    # Unsigned indices spare the test for a negative one.
    numbers, values, best, going_on = state[top + _NUMBER], state[top + _VALUE], state[top + _BEST], state[top + _ALIVE]
    alive = 0
    for lane in range(len(numbers)):
        number = np.int64(numbers[lane])
        if number < out.shape[1]:
            out[0, np.uint64(number)], out[1, np.uint64(number)] = values[lane], best[lane]
        order[np.uint64(alive)] = lane
        alive += going_on[lane] > 0
    lanes = (alive + WIDTH - 1) // WIDTH * WIDTH
    packed = reshaped(state, len(state), lanes)
    # No value moves to a later place in memory, so none is overwritten before it is read.
    for row in range(len(state)):
        for lane in range(alive):
            packed[row, lane] = state[row, order[lane]]
        for lane in range(alive, lanes):
            packed[row, lane] = out.shape[1] if row == top + _NUMBER else 0.0
    return lanes


@kernel(*_POLICY, NOISE_FUNCTION, KEY, MATRIX, types.int64, MATRIX, types.boolean, _SCRATCH, MATRIX, allocates=False)
def follow(
    to_prices: PriceFunction,
    pay: LaneFunction,
    contract: Contract,
    decide: RuleFunction,
    rule: Rule,
    projection: Floats | None,
    draw: NoiseFunction,
    key: Words,
    grid: Floats,
    start: int,
    z: Floats,
    to_the_end: bool,
    scratch: tuple[Floats, Words, Words],
    out: Floats,
) -> None:
    """Follow equally many paths from each row of z at the step `start`, where they may not stop.

    out[0] gets each path's discounted payoff at its exercise, less the martingale. If `to_the_end`, paths run on after
    that, and out[1] gets the largest such value over the dates. `scratch` has the memory of a block, the bits of its
    noise, and a word for each of its lanes.
    """
    parameters, table, rule_rows = rule
    memory, bits, order = scratch
    assets, count, last, block = z.shape[1], out.shape[1], len(grid) - 1, memory.shape[1]
    top = assets
    if projection is not None:
        top += len(projection)
    for first in range(0, count, block):
        lanes, step = min(block, (count - first + WIDTH - 1) // WIDTH * WIDTH), start
        while lanes and step <= last:
            state, draws, work, quotes = _divided(reshaped(memory, len(memory), lanes), assets, top, rule_rows)
            noise = reshaped(draws, noise_rows(assets * lanes), NOISE_LANES)
            if step == start:
                _start(z, first, count // len(z), state)
                _project(projection, state)
            alive = 1.0 * lanes
            # Take steps until many lanes are idle.
            while step <= last and (to_the_end or alive > min((1 - _IDLE_SHARE) * lanes, lanes - WIDTH)):
                if step < last:
                    draw(GAUSSIAN, key, first, step * _DRAWS_IN_A_STEP, bits, noise, 0)
                    _project(projection, draws)
                if step > start or projection is not None:
                    set_time(quotes, grid[step, WHEN])
                    quote(to_prices, pay, contract, state, quotes)
                    if step < last:
                        decide(parameters[step], table, state, draws, quotes[2], quotes[3], work)
                if step > start and grid[step, IS_DATE]:
                    alive = _settle(state, top, quotes[3], work, grid[step, DISCOUNT], step == last)
                if step < last:
                    if projection is not None:
                        _hedge(to_prices, pay, contract, grid, step, state, draws, work, quotes)
                    _move(state, grid[step, DEVIATION], draws, state)
                step += 1
            lanes = _retire(state, top, order, out)


@jitted
def _start(z: Floats, first: int, repeats: int, state: Floats) -> None:
    top, lane = len(state) - _LEDGER_ROWS, 0
    while lane < state.shape[1]:
        source = (first + lane) // repeats
        end = min((source + 1) * repeats - first, state.shape[1])
        for row in range(z.shape[1]):
            value, target = z[min(source, len(z) - 1), row], state[row, lane:end]
            for each in range(len(target)):
                target[each] = value
        lane = end
    numbers = state[top + _NUMBER]
    for lane in range(len(numbers)):
        numbers[lane] = first + lane
    for row, value in ((_ALIVE, 1.0), (_MARTINGALE, 0.0), (_VALUE, 0.0), (_BEST, -np.inf)):
        fill_row(state, top + row, value)


@kernel(*_POLICY, types.float64, types.int64, MATRIX, MATRIX, MATRIX, allocates=False)
def weigh(
    to_prices: PriceFunction,
    pay: LaneFunction,
    contract: Contract,
    decide: RuleFunction,
    rule: Rule,
    projection: Floats | None,
    when: float,
    step: int,
    z: Floats,
    memory: Floats,
    out: Floats,
) -> None:
    """The two rows of `out` get the payoff and the rule's value of going on, at each row of z."""
    parameters, table, rule_rows = rule
    count, assets = z.shape
    top = assets
    if projection is not None:
        top += len(projection)
    state, draws, work, quotes = _divided(memory, assets, top, rule_rows)
    set_time(quotes, when)
    for first in range(0, count, LANES):
        load(z, first, state)
        _project(projection, state)
        quote(to_prices, pay, contract, state, quotes)
        decide(parameters[step], table, state, draws, quotes[2], quotes[3], work)
        for lane in range(min(LANES, count - first)):
            out[0, first + lane], out[1, first + lane] = quotes[3][0, lane], work[ONWARD, lane]
