"""The intervals of a drift's parameters.

Unless a path is many reversion times long, the estimate overstates the speed and is far from normal. The critical
values of the speed are therefore those of the simulated test for H = 1/2, or the normal law's where those are wider.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from esseen.kernels.estimate import Limits, normal_reach
from esseen.kernels.formula import Expression, symbol
from esseen.kernels.fractional.discretisation import least_pull
from esseen.kernels.inflow import INFLOW, SPEED, in_inflow_and_speed
from esseen.kernels.lanes import Floats
from esseen.kernels.model import Model
from esseen.kernels.numeric import as_function
from esseen.kernels.root_test import accepted, root_score
from esseen.kernels.stacks import transposed

# One fixed simulation, so that the same path always gets the same interval.
_SEED = 0
# The test needs this many steps.
_FEWEST_STEPS = 8


def student_reach(doubt: Floats, freedom: float, level: float) -> Floats:
    """The critical value for a standard error whose log has this error of its own, by Satterthwaite's rule."""
    matched = 1 / (1 / freedom + 2 * doubt**2)
    return np.where(matched == 0, np.inf, special.stdtrit(matched, (1 + level) / 2))


def reverting_reach(pull: Floats, n: int, level: float) -> Floats:
    """The critical value for any drift in x: the speed's larger one, at the slowest reversion that is plausible."""
    normal = normal_reach(level)
    n = max(n, _FEWEST_STEPS)
    slowest = least_pull(pull, n)
    # The score is all but a straight line in t.
    t = np.array([-normal - 1, -normal])
    far, near = root_score(t, 1 - slowest[:, None], np.zeros(1), n, level, _SEED).T
    return np.asarray(np.maximum(normal + (near + normal) / (near - far), normal))


@dataclass(frozen=True)
class Line:
    """A drift that is inflow - speed x, as functions that give each of its two parameters from inflow and speed."""

    functions: list[Callable[..., Floats]]
    slopes: list[Callable[..., Floats]]
    poles: list[bool]
    """Whether each parameter has no bound as the speed nears 0, as a level has none."""

    @staticmethod
    def of(model: Model) -> "Line | None":
        """None for any other drift."""
        values = {symbol(name): value for name, value in model.constants.items()}
        drift = model.drift[0].subs(values).subs(model.coordinates[0], symbol("x"))
        return _line(drift, tuple(model.parameters))

    def parameters(self, line: Floats, covariance: Floats, centre: Floats) -> tuple[Floats, Floats]:
        """The parameters and their covariance, from the inflow at x = centre and the speed, and from theirs."""
        speed = line[:, 1]
        inflow = line[:, 0] + speed * centre
        jacobian = np.stack([slope(inflow, speed) for slope in self.slopes], axis=1).reshape(-1, 2, 2)
        jacobian[:, :, 1] += jacobian[:, :, 0] * centre[:, None]
        values = np.column_stack([each(inflow, speed) for each in self.functions])
        return values, jacobian @ covariance @ transposed(jacobian)

    def limits(
        self, line: Floats, covariance: Floats, centre: Floats, doubt: Floats, n: int, dt: float, level: float
    ) -> Limits:
        """Each parameter's range over the speeds accepted, each with the inflows that the rest of the test accepts.

        `doubt` is the error in the log of the inflow's standard error.
        """
        normal, n = normal_reach(level), max(n, _FEWEST_STEPS)
        inflow, speed = line.T[:, :, None]
        speed_se = np.sqrt(covariance[:, 1, 1, None])

        def score(t: Floats) -> Floats:
            return root_score(t, np.exp(-(speed + t * speed_se) * dt), np.zeros(1), n, level, _SEED)

        t, room = accepted(score, n, level)
        t = np.hstack([t, np.broadcast_to([-normal, 0, normal], (len(t), 3))])
        room = np.pad(room, ((0, 0), (0, 3)))
        # How the inflow moves with the speed, and its error at a known speed.
        slope = covariance[:, 0, 1, None] / speed_se
        spread = np.sqrt(covariance[:, 0, 0, None] - slope**2)
        reach = room * spread * student_reach(doubt, n, level)[:, None] / normal
        speeds = speed + t * speed_se
        inflows = inflow + t * slope + speeds * centre[:, None]
        values = np.stack(
            [np.hstack([each(inflows + side * reach, speeds) for side in (-1, 1)]) for each in self.functions], 1
        )
        open_ended = np.outer((speeds.min(axis=1) <= 0) & (speeds.max(axis=1) >= 0), self.poles)
        return np.where(open_ended, -np.inf, values.min(axis=2)), np.where(open_ended, np.inf, values.max(axis=2))


@functools.lru_cache(maxsize=32)
def _line(drift: Expression, names: tuple[str, ...]) -> Line | None:
    solved = in_inflow_and_speed(drift, names)
    if solved is None:
        return None
    variables = [INFLOW, SPEED]
    return Line(
        [as_function(each, variables, {}) for each in solved.values()],
        [as_function(each.diff(by), variables, {}) for each in solved.values() for by in variables],
        [each.as_numer_denom()[1].has(SPEED) for each in solved.values()],
    )
