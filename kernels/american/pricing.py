"""From an option to a bracket on its price."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from esseen.kernels.american.bounds import NetworkPolicy
from esseen.kernels.american.least_squares import LeastSquaresPolicy
from esseen.kernels.american.option import Option
from esseen.kernels.american.training import Progress, train, train_as_printed
from esseen.kernels.arguments import require_choice, whole_number
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import Floats

METHODS = ("sgdct", "lsm", "galerkin", "printed")

_MOST_PATHS = 10**8


@dataclass(frozen=True)
class Price:
    """Estimates of a lower and an upper bound on the price for these exercise dates, each with its standard error."""

    lower: float
    lower_se: float
    upper: float | None
    upper_se: float | None
    method: str
    dates: int
    paths: int
    note: str
    payoff: str

    def __str__(self) -> str:
        scale = self.lower_se or abs(self.lower) * 1e-6
        digits = max(1 - math.floor(math.log10(scale)), 0) if scale else 0
        lines = [f"lower bound  {self.lower:.{digits}f}  (standard error {self.lower_se:.2g})"]
        if self.upper is not None:
            width = f", {self.upper / self.lower - 1:.2%} above the lower" if self.lower > 0 else ""
            lines.append(f"upper bound  {self.upper:.{digits}f}  (standard error {self.upper_se:.2g}){width}")
        return "\n".join([*lines, f"payoff       {self.payoff}", self.note])


# The matrices are small, so more BLAS threads only wait on one another, and would change the last bits.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def price(
    option: Option,
    method: str = "sgdct",
    *,
    rng: np.random.Generator | int | None = None,
    paths: int | None = None,
    steps: int | None = None,
    basis: str | None = None,
    progress: Progress | None = None,
) -> Price:
    """Fit an exercise policy, and value it on fresh paths. All methods but "lsm" give an upper bound too.

    Args:
        rng: A generator or a seed.
        paths: The fresh paths: 8000, or 200,000 for "lsm", which has no hedge to cut their noise.
        steps: Steps of training (12,000); or for "lsm" and "printed" the paths to fit on.
        basis: For "lsm"; see `LeastSquaresPolicy`.
    """
    require_choice("method", method, METHODS)
    if basis is not None and method != "lsm":
        raise InputError(f"The method {method} has no basis. Leave it out, or choose the method lsm.")
    count = whole_number("paths", (200_000 if method == "lsm" else 8000) if paths is None else paths)
    if not 100 <= count <= _MOST_PATHS:
        raise InputError(f"paths must be from 100 to {_MOST_PATHS:,}, not {count:,}.")
    rng, effort = np.random.default_rng(rng), None if steps is None else whole_number("steps", steps)
    sample: Callable[[np.random.Generator, int], Floats]
    if method == "lsm":
        fitted = effort or (100_000 if option.assets <= 10 else 20_000)
        sample = LeastSquaresPolicy(option, rng, paths=fitted, basis=basis, progress=progress).payoffs
    elif method == "printed":
        sample = NetworkPolicy(
            train_as_printed(option, rng, paths=effort or 20_000, spread=0.1, progress=progress)
        ).bounds
    else:
        loss = "obstacle" if method == "sgdct" else method
        sample = NetworkPolicy(train(option, rng, steps=effort or 12_000, loss=loss, progress=progress)).bounds

    parts, block = [], max(2**17 // (option.assets + 32 * (method != "lsm")), 100)
    for first in range(0, count, block):
        parts.append(sample(rng, size := min(block, count - first)).reshape(size, -1))
        if progress:
            progress("valuing on fresh paths", (first + size) / count)
    values = np.concatenate(parts)
    if not np.isfinite(values).all():
        raise InputError(f"The method {method} diverged on this option. Try another.")
    means, errors = values.mean(axis=0).tolist(), (values.std(axis=0, ddof=1) / math.sqrt(count)).tolist()
    upper, upper_se = (None, None) if method == "lsm" else (max(means[1], 0.0), errors[1])
    return Price(
        max(means[0], 0.0),
        errors[0],
        upper,
        upper_se,
        method,
        option.dates,
        count,
        _note(option, method, means[0], errors[0]),
        option.formula,
    )


def _note(option: Option, method: str, lower: float, error: float) -> str:
    what = "The bound is" if method == "lsm" else "The bracket is"
    note = f"{what} for exercise on {option.dates} evenly spaced dates after today."
    note += " The right to exercise at any time can be worth more."
    if lower <= 4 * error:
        note += " The price is too small for these paths to tell from 0, and rarer paths may add to it."
    return note
