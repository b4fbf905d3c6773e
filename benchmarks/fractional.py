"""Fractional Gaussian noise against the `stochastic` package, a recursive estimate in pieces, and an MLE."""

from functools import partial

import numpy as np
from scaling import judged
from stochastic.processes.noise import FractionalGaussianNoise
from table import compare
from timing import best_cpu_seconds

from esseen.kernels import Model, fractional

PATHS, STEPS, HURST = 1024, 4096, 0.7
FED, PIECES, DT, MOST_FOR_PIECES = 100_000, 1000, 0.1, 10


def main() -> None:
    noise()
    for drift in ("theta*x", "theta1*(theta2 - x)"):
        feeding(drift)
    inner_parameter()


def noise() -> None:
    """Both use the method of Davies and Harte."""
    rng = np.random.default_rng(0)
    peer = FractionalGaussianNoise(HURST, t=STEPS, rng=rng)
    # A path's sum has variance n^2H, so its law depends on the correlations, as that of one value would not.
    compare(
        f"fGn value, n = {STEPS}",
        lambda: fractional.fgn(rng, PATHS, STEPS, HURST).sum(axis=1),
        {"stochastic": lambda: np.array([peer.sample(STEPS).sum() for _ in range(PATHS)])},
        units=PATHS * STEPS,
        target=7,
        draws=2,
    )


def feeding(drift: str) -> None:
    """Both find their whitener ready, which favours the one piece."""
    x = fractional.fou(np.random.default_rng(0), 1, FED - 1, HURST, theta=-1, dt=DT)[0]
    likelihood = fractional.Likelihood(Model(drift), HURST, DT)

    def feed(pieces: int) -> np.ndarray:
        online = fractional.Recursive(likelihood, "evolution", start_time=100)
        return np.concatenate([online.feed(piece).estimate for piece in np.split(x, pieces)])

    gap = np.abs(feed(1) - feed(PIECES)).max()
    if not gap < 1e-9:
        raise SystemExit(f"{drift}: pieces and one piece differ by {gap:g}.")
    whole, split = best_cpu_seconds(partial(feed, 1), partial(feed, PIECES))
    print(
        f"feed, {drift}: {FED:,} values take {1e3 * whole:.0f} ms in one piece and {1e3 * split:.0f} ms in {PIECES:,}, "
        f"{judged(split / whole, MOST_FOR_PIECES)}; the estimates differ by {gap:.0e}",
        flush=True,
    )


def inner_parameter() -> None:
    """The MLE of a drift that does not separate, with its correction for the step and its interval."""
    model = Model("-tanh(theta*x)")
    likelihood = fractional.Likelihood(model, HURST, DT, bounds=(0.25, 4))
    for count, steps in [(256, 512), (16, 4096), (1, 65_536)]:
        x = fractional.euler(np.random.default_rng(0), count, steps, HURST, model=model, theta=1, dt=DT)
        (seconds,) = best_cpu_seconds(partial(likelihood.mle, x))
        print(f"MLE, {model.drift[0]}: {count} x {steps:,} steps take {1e3 * seconds:.0f} ms", flush=True)
