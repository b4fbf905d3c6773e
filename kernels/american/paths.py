"""The one kernel that follows paths forward under an exercise rule, for lower bounds and for nested simulation."""

from collections.abc import Callable

import numpy as np
from numba import types

from esseen.kernels.american.assets import multiply
from esseen.kernels.american.option import CONTRACT, Contract, Quotes, new_quotes, quote
from esseen.kernels.codegen import LANE_FUNCTION, LaneFunction
from esseen.kernels.compiling import any_int, jitted, kernel
from esseen.kernels.lanes import KEY, LANES, MATRIX, TABLE, VECTOR, Floats, Integers, Words, load, new_rows, packs_of
from esseen.kernels.noise import DRAWS_PER_COUNTER, GAUSSIAN, fill_noise, new_noise
from esseen.kernels.packs import WIDTH, any_lane, lane_sum, read, spread, where, write
from esseen.kernels.uncounted_arrays import borrowed, keep_alive

RuleFunction = Callable[[Floats, Integers, Floats, Floats, Floats, Floats, Floats], None]
"""`rule(parameters, table, state, draws, prices, payoff, out)` fills the rows of `out` below, and may use later ones.

`state` is z and then its projections, and `draws` holds the standard normals of the next step, projected likewise.
"""
ONWARD, HEDGE, LINEAR, CEILING = range(4)
"""The value of going on. If the rule has projections: a martingale's next increment, the part of it that is odd in
the draws, and the payoff above which the rule has lost track of it."""

RULE_FUNCTION = types.FunctionType(types.void(VECTOR, TABLE, MATRIX, MATRIX, MATRIX, MATRIX, MATRIX))

Rule = tuple[Floats, Integers, Floats, int]
"""The parameters at each step, the table, the matrix that projects z, and the rows of the rule's `out`."""
_RULE = types.Tuple((MATRIX, TABLE, MATRIX, types.int64))

WHEN, DISCOUNT, DEVIATION, IS_DATE = range(4)
"""The columns of a grid, which has a row for each step from today on. The deviation is of z's next increment."""

# The rows of a ledger. They lie below the state, so that they move with it.
_NUMBER, _ALIVE, _MARTINGALE, _VALUE, _BEST = range(_LEDGER_ROWS := 5)
# Noise comes in units of LANES draws, however few lanes are left.
_NOISE_LANES = LANES // DRAWS_PER_COUNTER
# More than any step takes, so that no two steps share a draw.
_DRAWS_IN_A_STEP = 2**20
# Paths that have stopped give up their lanes once they hold this share of them.
_IDLE_SHARE = 0.4
# The last few paths of a block are slow, so a block is as wide as keeps about this many values in the cache.
_CACHED_VALUES = 2**15


@jitted
def _view(memory: Floats, rows: int, lanes: int) -> Floats:
    """The start of `memory` in another shape."""
    return memory.reshape(memory.size)[: rows * lanes].reshape((rows, lanes))


@jitted
def _narrowed(wide: Floats, blocks: int, lanes: int) -> Floats:
    return _view(wide, len(wide) // blocks, lanes)


@jitted
def fill_row(rows: Floats, row: int, value: float) -> None:
    for lane in packs_of(rows):
        write(rows, row, lane, value)


@jitted
def set_time(quotes: Quotes, when: float) -> None:
    fill_row(quotes[0], any_int(0), when)


@jitted
def new_bits() -> Words:
    return new_noise(1, _NOISE_LANES)[0]


@jitted
def noise_rows(memory: Floats, normals: int) -> Floats:
    """The start of `memory` as `fill_noise` takes it, with room for so many normals."""
    return _view(memory, (normals + LANES - 1) // LANES * DRAWS_PER_COUNTER, any_int(_NOISE_LANES))


@jitted
def _project(projection: Floats, rows: Floats) -> None:
    if len(projection):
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
        write(state, top + _BEST, lane, where(net > best, net, best))
        write(state, top + _ALIVE, lane, alive - stops)
        going_on = going_on + (alive - stops)
    return lane_sum(going_on)


@jitted
def _hedge(
    pay: LaneFunction,
    contract: Contract,
    grid: Floats,
    step: int,
    state: Floats,
    draws: Floats,
    work: Floats,
    quotes: Quotes,
    mirrored: Floats,
) -> None:
    """Add the rule's increment to the martingale.

    Far in the money a network goes on linearly where a lognormal payoff g does not, which would give heavy tails.
    There (g(z + dz) - g(z - dz)) / 2, whose conditional mean is 0 too, takes the place of the odd part.
    """
    top, payoff, any_far = len(draws), quotes[3], False
    for lane in packs_of(state):
        far = where(read(payoff, 0, lane) > read(work, CEILING, lane), 1.0, 0.0)
        any_far |= any_lane(far > 0.0)
        write(work, CEILING, lane, far)
        write(work, HEDGE, lane, read(work, HEDGE, lane) - far * read(work, LINEAR, lane))
    if any_far:
        set_time(quotes, grid[step + 1, WHEN])
        for sign in (1.0, -1.0):
            _move(state, sign * grid[step, DEVIATION], draws[: len(mirrored)], mirrored)
            quote(pay, contract, mirrored, quotes)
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
def _retire(state: Floats, top: int, order: Integers, out: Floats) -> int:
    """Write out each path's values so far, and pack those that go on into the fewest lanes. Returns how many."""
    alive = 0
    for lane in range(state.shape[1]):
        number = int(state[top + _NUMBER, lane])
        if number < out.shape[1]:
            out[0, number], out[1, number] = state[top + _VALUE, lane], state[top + _BEST, lane]
        order[alive] = lane
        alive += any_int(state[top + _ALIVE, lane] > 0)
    lanes = (alive + WIDTH - 1) // WIDTH * WIDTH
    packed = _view(state, len(state), lanes)
    # No value moves to a later place in memory, so none is overwritten before it is read.
    for row in range(len(state)):
        for lane in range(alive):
            packed[row, lane] = state[row, order[lane]]
        for lane in range(alive, lanes):
            packed[row, lane] = out.shape[1] if row == top + _NUMBER else 0.0
    return lanes


@kernel(LANE_FUNCTION, CONTRACT, RULE_FUNCTION, _RULE, MATRIX, types.int64, MATRIX, KEY, types.boolean, MATRIX)
def follow(
    pay: LaneFunction,
    contract: Contract,
    decide: RuleFunction,
    rule: Rule,
    grid: Floats,
    start: int,
    z: Floats,
    key: Words,
    to_the_end: bool,
    out: Floats,
) -> None:
    """Follow equally many paths from each row of z at the step `start`, where they may not stop.

    out[0] gets each path's discounted payoff at its exercise, less the martingale. If `to_the_end`, paths run on after
    that, and out[1] gets the largest such value over the dates.
    """
    _, _, projection, rule_rows = rule
    assets, count, last = z.shape[1], out.shape[1], len(grid) - 1
    top, repeats = assets + len(projection), count // len(z)
    block = max(_CACHED_VALUES // (4 * assets + rule_rows + len(projection)) // _NOISE_LANES, 1) * _NOISE_LANES
    wide = (block + LANES - 1) // LANES
    owned = (
        (new_rows(wide * (top + _LEDGER_ROWS), LANES), new_rows(wide * top, LANES)),
        (new_rows(wide * rule_rows, LANES), new_rows(wide * assets, LANES)),
        (new_quotes(contract, LANES, wide), new_bits(), np.empty(block, np.int64)),
    )
    (all_state, all_draws), (all_work, spare), (blank, bits, order) = borrowed(owned)
    contract, rule, grid, key = borrowed((contract, rule, grid, key))
    for first in range(0, count, block):
        lanes, step = min(block, (count - first + WIDTH - 1) // WIDTH * WIDTH), start
        _start(z, first, repeats, projection, _narrowed(all_state, wide, lanes))
        while lanes and step <= last:
            state, draws = _narrowed(all_state, wide, lanes), _narrowed(all_draws, wide, lanes)
            when, logs = _narrowed(blank[0], wide, lanes), _narrowed(blank[1], wide, lanes)
            prices, payoff = _narrowed(blank[2], wide, lanes), _narrowed(blank[3], wide, lanes)
            quotes, work = (when, logs, prices, payoff), _narrowed(all_work, wide, lanes)
            noise, memory = noise_rows(all_draws, assets * lanes), (state, draws, work, _narrowed(spare, wide, lanes))
            step = _advance(
                pay, contract, decide, rule, grid, (start, step, to_the_end), (key, first, bits, noise), memory, quotes
            )
            lanes = _retire(state, top, order, out)
    keep_alive(owned)


@jitted
def _advance(
    pay: LaneFunction,
    contract: Contract,
    decide: RuleFunction,
    rule: Rule,
    grid: Floats,
    place: tuple[int, int, bool],
    source: tuple[Words, int, Words, Floats],
    memory: tuple[Floats, Floats, Floats, Floats],
    quotes: Quotes,
) -> int:
    """Take steps until many lanes are idle, and return the next step."""
    (parameters, table, projection, _), (start, first_step, to_the_end) = rule, place
    (key, first, bits, noise), (state, draws, work, mirrored) = source, memory
    last, lanes, hedged = len(grid) - 1, state.shape[1], len(projection) > 0
    for step in range(first_step, last + 1):
        alive = float(lanes)
        if step < last:
            fill_noise(any_int(GAUSSIAN), key, first, step * _DRAWS_IN_A_STEP, bits, noise, any_int(0))
            _project(projection, draws)
        if step > start or hedged:
            set_time(quotes, grid[step, WHEN])
            quote(pay, contract, state, quotes)
            decide(parameters[step], table, state, draws, quotes[2], quotes[3], work)
        if step > start and grid[step, IS_DATE]:
            alive = _settle(state, len(draws), quotes[3], work, grid[step, DISCOUNT], step == last)
        if step < last:
            if hedged:
                _hedge(pay, contract, grid, step, state, draws, work, quotes, mirrored)
            _move(state, grid[step, DEVIATION], draws, state)
        if not to_the_end and alive <= min((1 - _IDLE_SHARE) * lanes, lanes - WIDTH):
            return step + 1
    return last + 1


@jitted
def _start(z: Floats, first: int, repeats: int, projection: Floats, state: Floats) -> None:
    top, lane = len(state) - _LEDGER_ROWS, 0
    while lane < state.shape[1]:
        source = (first + lane) // repeats
        end = min((source + 1) * repeats - first, state.shape[1])
        for row in range(z.shape[1]):
            value = z[min(source, len(z) - 1), row]
            for each in range(lane, end):
                state[row, each] = value
        lane = end
    _project(projection, state)
    for lane in range(state.shape[1]):
        state[top + _NUMBER, lane] = first + lane
    for row, value in ((_ALIVE, 1.0), (_MARTINGALE, 0.0), (_VALUE, 0.0), (_BEST, -np.inf)):
        fill_row(state, top + row, value)


@kernel(LANE_FUNCTION, CONTRACT, RULE_FUNCTION, _RULE, types.float64, types.int64, MATRIX, MATRIX)
def weigh(
    pay: LaneFunction,
    contract: Contract,
    decide: RuleFunction,
    rule: Rule,
    when: float,
    step: int,
    z: Floats,
    out: Floats,
) -> None:
    """The two rows of `out` get the payoff and the rule's value of going on, at each row of z."""
    parameters, table, projection, rule_rows = rule
    count, top = len(z), z.shape[1] + len(projection)
    state, draws, work = new_rows(top, count), new_rows(top, count), new_rows(rule_rows, count)
    quotes = new_quotes(contract, count, any_int(1))
    set_time(quotes, when)
    for first in range(0, count, LANES):
        load(z, first, state)
        _project(projection, state)
        quote(pay, contract, state, quotes)
        decide(parameters[step], table, state, draws, quotes[2], quotes[3], work)
        for lane in range(min(LANES, count - first)):
            out[0, first + lane], out[1, first + lane] = quotes[3][0, lane], work[ONWARD, lane]
