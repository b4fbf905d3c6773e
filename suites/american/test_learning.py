"""Q-learning against SGDCT, and the Berry-Esseen theorems for the American-option SGDCT."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks
from esseen.kernels.american import Option, PremiumSGDCT, QLearning
from esseen.suites.american import oracles
from esseen.suites.profiles import sampled

NAMES = {
    "sampled": "Q-learning from sampled steps",
    "expected": "Q-learning with its inner expectation",
    "continuous": "SGDCT",
}


def _learner(form: str, dt: float, rate: str, theta0: float) -> QLearning:
    def uniform(rng: Generator, count: int) -> Any:
        return rng.uniform(0, 2 * math.pi, count)

    return QLearning(
        form, reward="cos(x)", value="theta*cos(x)", discount=1, dt=dt, rate=rate, theta0=theta0, x0=uniform
    )


@pytest.mark.parametrize("dt", sampled([0.1, 0.02], 0.1))
def test_bias_of_q_learning(dt: float) -> None:
    """Without its inner expectation Q-learning is biased, the more so the shorter the step."""
    about: dict[str, Any] = {
        "tolerance": 0.02,
        "source": "Bishwal, section 4",
        "reason": "It covers what remains of the start.",
    }
    for form, name in NAMES.items():
        limit = oracles.q_learning_limit(form, dt)
        study = Study.batched(_learner(form, dt, "4/(20 + t)", 0.0), [200], settings={"dt": dt}, reuse=True)
        title = f"{name} tends to {limit:.4f}"
        # The other two forms have no noise at their limit, so their errors are too lopsided for a mean.
        assert checks.probability(
            study,
            at_least=0.9,
            event=partial(np.isclose, b=limit, atol=0.12 if form == "sampled" else 0.01),
            title=title,
        )
        if form == "sampled":
            assert checks.mean(study, at_least=limit, at_most=limit, title=f"{name} has the mean {limit:.4f}", **about)
            assert checks.mean(
                study, at_least=2 / 3, at_most=2 / 3, expect="fail", title=f"{name} has the true mean, 2/3", **about
            )


def test_blow_up() -> None:
    """At a short step, the sampled form explodes at a large rate and collapses at a small one. SGDCT does neither."""
    for rate in ("8", "0.1"):
        for form, expect in [("continuous", "pass"), ("sampled", "fail")]:
            learner = _learner(form, 0.004, rate, 2 / 3)
            study = Study.batched(
                lambda rng, count, learner=learner: np.abs(learner(rng, count, [1])[:, 0] - 2 / 3) < 0.3
            )
            title = f"{NAMES[form]} mostly stays near the truth at the rate {rate}"
            assert checks.probability(study, at_least=0.5, expect=expect, title=title, source="Bishwal, section 4")


PUT = Option("put", spot=1, strike=1, rate=0.06, volatility=0.2, maturity=1, dates=10)
THEORY = oracles.Premium(oracles.Single(-1, 1, 1, 0.06, 0, 0.2, 1), 10)


def test_theorem_5_1() -> None:
    """The American-option SGDCT nears the normal law as one over the root of the number of paths."""
    statement = r"\(\sup_x |P(\sqrt{n/J}\,(\theta_n - \theta^*) \leq x) - \Phi(x)| \leq C\, n^{-1/2}\)."
    for k, expect, title in [(0.6, "fail", "small"), (2.0, "pass", "large")]:
        study = Study.batched(
            PremiumSGDCT(PUT, c_alpha=k / THEORY.curvature), [4, 16, 64], THEORY.theta, block=4096, reuse=True
        )
        title = f"For an American put, the distance to normal falls at the full rate, with a {title} learning rate"
        assert checks.berry_esseen(
            study,
            THEORY.limit_variance(k),
            expect=expect,
            title=title,
            statement=statement,
            source="Bishwal, Theorem 5.1",
        )
    for printed, expect in [(False, "pass"), (True, "fail")]:
        title = f"For an American put, the limit variance is the {'printed' if printed else 'corrected'} one"
        assert checks.variance(
            study,
            THEORY.limit_variance(2, printed) / 66,
            tolerance=0.08,
            expect=expect,
            title=title,
            reason="The default, plus terms in 1/n.",
        )


def _mean_of_runs(estimator: PremiumSGDCT, n: int, rng: Generator, count: int, sizes: Any) -> Any:
    runs = estimator(rng, count * sizes[-1], [n]).reshape(count, -1)
    return np.column_stack([runs[:, :m].mean(axis=1) for m in sizes])


def test_theorem_5_2() -> None:
    """The mean of m runs nears the normal law as one over the root of m, once it is centred rightly."""
    estimator, source = PremiumSGDCT(PUT, c_alpha=2 / THEORY.curvature), "Bishwal, Theorem 5.2"
    # After one path the moments are known exactly.
    first, second, _ = THEORY.moments(0.0) * (estimator.c_alpha / 3) ** np.arange(1, 4)
    repaired = Study.batched(partial(_mean_of_runs, estimator, 1), [2, 8, 32], first, settings=estimator.describe())
    assert checks.berry_esseen(
        repaired,
        second - first**2,
        title="Centred rightly, the mean of runs on a put nears the normal law",
        source=f"{source}, corrected",
    )
    printed = Study.batched(
        partial(_mean_of_runs, estimator, 16), [2, 8, 32], THEORY.theta, settings=estimator.describe()
    )
    assert checks.berry_esseen(
        printed,
        THEORY.limit_variance(2),
        expect="fail",
        title="The mean of runs on a put nears the normal law, scaled as printed",
        source=source,
    )
