"""Do the draws stay as they are under a density that is known only up to a constant?"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats
from esseen.checks._drifts import CROSS, SCALE, SHIFT, TAILS, Density, Moves
from esseen.checks._runs import about_draws
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.checks.laws.strictness import Strictness, private_generator
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.bounded import BoundedMeans, bounded_means
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import LARGE_PROBE, Plan
from esseen.stats.precision import Precision
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_TOLERANCE = 0.05
_TOLERANCE_OF_CHAINS = 0.1
_PLAN = Plan(lambda reach: 9 / math.sqrt(reach.replicates), first_probe=LARGE_PROBE)
_RUNS_A_SHARE = 0.25
_FEWEST_IN_PILOT = 64
_PILOT_A_COMPONENT = 16
_FEWEST_PILOT_RUNS = 8
# With less, a pass would take over a million draws.
_LEAST_MOBILITY = 0.2
_COARSEST_ROUNDING = 1 / 64
# Moves times components: what many draws of many components may cost, and what is worked on at once.
_MOST_WORK = 2**28
_VALUES_AT_ONCE = 2**16
_USUAL_RUNS = 1024
_DRAWS_AT_A_TOLERANCE_OF_1 = 300
_TOGETHER = [SCALE, TAILS]
_LOCAL = "This bounds only local drifts. It cannot show a wrong weight of a distant mode, or a mode that is missing."


@check(_PLAN)
def stationary(
    study: Study,
    logpdf: Callable[[Any], ArrayLike],
    *,
    tolerance: float | None = None,
    strict: bool | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the draws would not drift under Metropolis moves with this density. Exact, but for stored chains.

    It needs no truth, no sampler of the target and no gradient. A pass bounds each drift by that of normal draws whose
    mean is off by `tolerance` sd, whose scale is off by that share, or whose correlation is off by that much. The
    default is 0.05, or 0.1 for stored chains. A pass does not prove the law: it cannot see the weights of distant
    modes.

    Each component must be continuous or a whole number, so a mixture of a point mass and a density has no `logpdf`.
    That function must be finite at every draw, and gets about twice as many points as draws times components. The first
    64 draws, or 16 for each component, only tune the moves. So do the first 8 runs, or an eighth of the batches.

    Args:
        logpdf: The log density, up to a constant, and -inf outside the support. It takes an array with a point in each
            row, or a mapping of such arrays if the draws have names.
        strict: Any proved drift refutes the claim, however small. The default without a `tolerance`, but for runs.
    """
    if not callable(logpdf):
        raise UsageError("logpdf must be a function of an array of points, such as law.logpdf.")
    default = _TOLERANCE_OF_CHAINS if study.kind.chains else _TOLERANCE
    strictness = Strictness.of(tolerance, default, strict, options, study)

    def claim(most: float) -> str:
        return (
            f"the draws drift under the density no more than normal ones would that are off by about {most:g} sd in a "
            f"mean, by {sentences.percent(most)} in a scale, or by {most:g} in a correlation"
        )

    look = _Drifting(study, logpdf, strictness).look
    cost = replace(strictness.cost(_PLAN), loosest=1.0)
    plain = Claim(study, "stationary", claim, look, strictness.tolerance, options, cost, joint=True)
    return about_draws(plain, _RUNS_A_SHARE * strictness.tolerance)


class _Drifting:
    """Keeps the drifts of all draws so far, so that the density is evaluated only at new ones.

    A unit is a run, a batch, or some independent draws. Its drifts are independent of those of other units. Where the
    work would be too great, each draw of a unit takes only every `stride`-th move.
    """

    def __init__(self, study: Study, logpdf: Callable[[Any], ArrayLike], strictness: Strictness) -> None:
        self._study = study
        self._logpdf = logpdf
        self._strictness = strictness
        self._moves: Moves | None = None
        self._of_moves: list[BoundedMeans] = []
        self._of_all: BoundedMeans = bounded_means(None)
        self._stride = 1
        self._taken = 0

    def look(self, level: float, sample: Sample) -> Look:
        if self._moves is None and len(sample.estimate) < 2 * self._pilot_size(sample):
            needs = sample.replicates + 2 * self._pilot_size(sample) - len(sample.estimate)
            return Look([], advice=f"To fit its moves and judge them, this check needs {needs:,} replicates or more.")
        draws = sample.runs.draws if sample.runs else sample.estimate.reshape(len(sample.estimate), 1, -1)
        # Finished results may be sorted.
        is_sortable = self._study.kind.is_finished and not sample.runs
        order = private_generator(self._study).permutation(len(draws)) if is_sortable else np.arange(len(draws))
        moves = self._moves or self._fitted(sample, draws, order)
        obstacle = _obstacle(moves, sample)
        if obstacle:
            return Look([], obstacle=obstacle, hopeless=True)
        self._add(moves, draws, order)
        return self._judged(moves, level, sample)

    def _pilot_size(self, sample: Sample) -> int:
        """The replicates to which the moves are fitted."""
        wanted = max(_FEWEST_IN_PILOT, _PILOT_A_COMPONENT * sample.dimension)
        if self._study.kind.chains:
            return len(sample.estimate) // 8
        return max(math.ceil(wanted / sample.runs.draws.shape[1]), _FEWEST_PILOT_RUNS) if sample.runs else wanted

    def _fitted(self, sample: Sample, draws: Floats, order: Any) -> Moves:
        self._taken = self._pilot_size(sample)
        pilot = draws[order[: self._taken]].reshape(-1, sample.dimension)
        self._moves = Moves.fitted(Density(self._logpdf, sample), pilot)
        worth = sample.runs.worth if sample.runs else None
        self._stride = self._stride_for(sample, draws)
        self._of_moves = [bounded_means(worth) for _ in range(sample.dimension)]
        self._of_all = bounded_means(worth)
        return self._moves

    def _stride_for(self, sample: Sample, draws: Floats) -> int:
        """It saves work beyond `_MOST_WORK`, but leaves each move the draws that a pass needs."""
        if not (self._study.kind.is_finished or sample.runs):
            return 1
        count = draws.shape[1] * (len(draws) if self._study.kind.is_finished else _USUAL_RUNS)
        to_save_work = math.ceil(count * sample.dimension**2 / _MOST_WORK)
        to_pass = int(count * self._strictness.tolerance**2 / _DRAWS_AT_A_TOLERANCE_OF_1)
        return max(min(to_save_work, to_pass, sample.dimension, draws.shape[1] if sample.runs else count), 1)

    def _add(self, moves: Moves, draws: Floats, order: Any) -> None:
        """Take in the units that are new."""
        stride = self._stride
        dimension = draws.shape[2]
        rows_a_unit = math.ceil(stride / draws.shape[1])
        at_once = rows_a_unit * math.ceil(_VALUES_AT_ONCE * stride / (rows_a_unit * draws[0].size))
        end = len(draws) - (len(draws) - self._taken) % rows_a_unit
        for first in range(self._taken, end, at_once):
            units = draws[order[first : min(first + at_once, end)]].reshape(-1, rows_a_unit * draws.shape[1], dimension)
            scales = np.zeros((len(units), len(_TOGETHER)))
            for offset in range(stride):
                points = units[:, offset::stride].reshape(-1, dimension)
                at_points = moves.density.at_draws(points)
                coordinates = moves.coordinates(points)
                squashed = np.tanh(coordinates)
                for index in range(offset, dimension, stride):
                    drifts = moves.drifts(index, points, at_points, coordinates, squashed)
                    if len(drifts) > len(units):
                        drifts = drifts.reshape(len(units), -1, drifts.shape[1]).mean(axis=1)
                    lowest, highest, _ = moves.scales(index)
                    drifts -= lowest
                    drifts /= highest - lowest
                    self._of_moves[index].add(drifts)
                    scales += drifts[:, _TOGETHER] / dimension
            self._of_all.add(scales)
        self._taken = end

    def _faults(self, moves: Moves, miss: float, of_all: float, failed: int) -> Floats:
        """The estimate and both limits of each drift, as the fault of a normal law: of shape (3, moves + 1, drifts).

        The last row has the scale of all moves together, whose limits may miss with probability `of_all`.
        """
        faults = np.zeros((3, len(self._of_moves) + 1, CROSS + len(self._of_moves)))
        for index, means in enumerate(self._of_moves):
            lowest, highest, rates = moves.scales(index)
            faults[:, index] = (
                np.array([means.means, *means.limits(miss, failed)]) * (highest - lowest) + lowest
            ) / rates
        lowest, highest, _ = (each[_TOGETHER] for each in moves.scales(0))
        rates = np.mean([moves.scales(index)[2][_TOGETHER] for index in range(len(self._of_moves))], axis=0)
        together = np.array([self._of_all.means, *self._of_all.limits(of_all, failed)])
        faults[:, -1, _TOGETHER] = (together * (highest - lowest) + lowest) / rates
        faults[1:].sort(axis=0)
        return faults

    def _judged(self, moves: Moves, level: float, sample: Sample) -> Look:
        """The upper limit of the largest drift is wrong only if that drift's is. All share the level of the lower."""
        dimension = sample.dimension
        strictness = self._strictness
        estimates, low, high = self._faults(moves, level / 2, level / 2, sample.failed)
        # The drift in the tails has a wide range, and so would take long to bound. It only serves to refute.
        sizes = np.delete(np.maximum(high, -low), TAILS, axis=1).max(axis=1)[:-1]
        # Draws that hardly move hardly drift, however wrong they are. So a pass must see less drift in them.
        upper = (sizes / np.maximum(moves.mobilities, 1e-9)).max()
        estimate = np.delete(np.abs(estimates), TAILS, axis=1).max()

        def largest(to_refute: float, at_most: float) -> Measure:
            each = to_refute / (4 * dimension * (CROSS + dimension))
            _, low, high = self._faults(moves, each, to_refute / (4 * len(_TOGETHER)), sample.failed)
            proved = np.maximum(low, -high)
            lower = proved.max() + 0.0
            interval = self._of_all.interval(max(estimate, lower), lower, max(upper, lower))
            measure = Measure("the largest drift", interval, at_most=at_most, stated=(0, 0), per_tolerance=1)
            if measure.verdict != "fail":
                return measure
            move, column = map(int, np.unravel_index(proved.argmax(), proved.shape))
            return replace(
                measure, told=_told(sample, move, column, *(a[move, column] for a in (estimates, low, high)))
            )

        measure = largest(level / 2, strictness.tolerance)
        # Bets hold at all looks together, so they need no share of alpha for each.
        over_all_looks = max(level, strictness.alpha) / 2
        sides = {"the draws do not drift under the density": largest(over_all_looks, 0)} if strictness.strict else {}

        def figure() -> Figure:
            return Figure.plot(
                np.arange(dimension),
                {"shift in sd": estimates[:-1, SHIFT], "error of scale": estimates[:-1, SCALE]},
                claimed=0,
                x_label="component",
                y_label="fault of a normal law that drifts as much",
                caption="Right draws do not drift, so they lie near 0. Drifts in correlations and tails are not drawn.",
            )

        whole = "Components that are whole numbers were moved by whole steps." if moves.are_whole.any() else ""
        is_refuted = any(each.verdict == "fail" for each in [measure, *sides.values()])
        remark = " ".join(filter(None, ["" if is_refuted else _LOCAL, whole]))
        found = Look([measure], figure, remark=remark, side_claims=sides, bounds=2)
        slowest = int(moves.mobilities.argmin())
        if moves.mobilities[slowest] >= _LEAST_MOBILITY:
            return found
        obstacle = (
            f"the moves take {_name(sample, slowest)} only {moves.mobilities[slowest]:.2g} times as far as in a normal "
            "law, so a large fault could hide. That is so in a funnel, between distant modes, and where the scale "
            "varies widely. Judge the draws on another scale, such as their logarithms"
        )
        # They can still be refuted, for as long as a pass would take.
        return replace(found, obstacle=obstacle, hopeless=sizes.max() <= strictness.tolerance)


def _name(sample: Sample, index: int) -> str:
    return sample.names[index] if sample.dimension > 1 or sample.form.is_named else "the draws"


def _told(sample: Sample, move: int, column: int, estimate: float, low: float, high: float) -> str:
    """One drift in words."""
    where = (
        "all components together" if move == sample.dimension > 1 else _name(sample, min(move, sample.dimension - 1))
    )
    where = "" if where == "the draws" else f" in {where}"
    least, most = sorted(np.abs([low, high]))
    if column == SHIFT:
        fault, size = f"too {'high' if estimate > 0 else 'low'}{where}", f"{abs(estimate):.2g} sd"
    elif column in (SCALE, TAILS, CROSS + move):
        fault, size = f"too {'wide' if estimate > 0 else 'narrow'}{where}", f"a share of {abs(estimate):.2g}"
    else:
        pair = f"{_name(sample, move)} and {_name(sample, column - CROSS)}"
        fault, size = f"too {'high' if estimate > 0 else 'low'} in the correlation of {pair}", f"{abs(estimate):.2g}"
    # A drift is in proportion to a fault only while that is small.
    amount = f"by {size} (in [{least:.2g}, {most:.2g}])" if abs(estimate) < 0.5 else "by far"
    return f"the draws drift as normal ones would that are {fault}, {amount}"


def _obstacle(moves: Moves, sample: Sample) -> str:
    """Why some move can show nothing, or cannot be trusted."""
    if moves.are_determined.any():
        return (
            f"in the first draws, {_name(sample, int(moves.are_determined.argmax()))} is a linear function of other "
            "components. If it should be, as on a simplex, leave it out. If not, the sampler keeps to a part of the "
            "space"
        )
    steps = np.abs(np.diag(moves.directions))
    reach = np.abs(moves.centre) + steps
    for index, mobility in enumerate(moves.mobilities):
        name = _name(sample, index)
        if moves.are_unbounded[index]:
            return (
                f"logpdf does not fall as {name} moves far away. It must be a proper density of all components, and "
                "-inf outside the support, which for an angle is one turn"
            )
        precision = Precision.of(sample.form.dtype(index), sample.precision)
        is_coarse = precision.unit(reach[index]) > _COARSEST_ROUNDING * steps[index] and not moves.are_whole[index]
        if not mobility or is_coarse:
            return (
                f"the density allows {name} no move that is well above the rounding of the draws. Leave out any "
                "component that the others determine, and give the draws in full precision"
            )
    return ""
