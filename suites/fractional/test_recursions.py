"""The evolution equation and the Newton algorithms (Bishwal, Theorems 2.2 to 2.7).

A run that fails (no MLE to start from, a lost maximum, an explosion) gives NaN, which counts against accuracy here.
"""

import itertools
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks, profile
from esseen.kernels.fractional import Recursive
from esseen.suites.fractional.problems import BOTH_SIDES, LEVEL, PROBLEMS, SMALL_BLOCK, cases
from esseen.suites.profiles import sampled

FOU, EXP, TANH = PROBLEMS.values()
EVOLUTION = r"\(d\theta = -R^{-1} \{ Q' (dZ - Q\, dv) + (S Q'^2 / 2R^2 - Q' Q'' / R)\, dv \}\)."
FEW: dict[str, Any] = {"first_look": 128}


@cases(("EXP", 0.7), models=("fOU", "EXP"))
def test_evolution_equation(name: str, hurst: float) -> None:
    """As the step shrinks, the solution of the evolution equation becomes the MLE."""
    problem, start, horizon = PROBLEMS[name], 25.6, 51.2

    def gaps(options: dict[str, Any], rng: Generator, count: int, rates: Any) -> Any:
        columns = []
        for rate in rates:
            likelihood, x = problem.likelihood(hurst, 1 / rate), problem.paths(rng, count, hurst, horizon, 1 / rate)
            run = Recursive(likelihood, "evolution", start_time=start, **options).feed(x)
            columns.append(run.information[:, -1] * (run.estimate[:, -1] - likelihood.mle(x, debias=False).value))
        return np.column_stack(columns)

    forms: list[tuple[dict[str, Any], float, str, str]] = [
        ({}, 0.45, "pass", "The gap between the recursive estimate and the MLE shrinks about as dt")
    ]
    # A drift that is linear in theta has S = 0, and so hides the coefficient of S.
    if problem is EXP:
        if profile() == "thorough":
            forms.append(
                ({"milstein": False}, 0.75, "pass", "Without Milstein's term, the gap to the MLE shrinks with dt")
            )
        # The control takes the tolerance of the last claim, which is its twin.
        title = "With H(2H - 1) in place of Ito's coefficient 1/2, the gap to the MLE shrinks with dt"
        forms.append(({"ito": hurst * (2 * hurst - 1)}, forms[-1][1], "fail", title))
    for options, factor, expect, title in forms:
        settings = problem.settings(hurst, t=f"from {start} to {horizon}", size="steps for each unit of time")
        study = Study.batched(
            partial(gaps, options), [5, 20], 0.0, failure_rate=0.04, block=SMALL_BLOCK, settings=settings
        )
        assert checks.consistency(
            study, tolerance=factor, expect=expect, title=title, statement=EVOLUTION, source="Bishwal, Theorem 2.3"
        )


@pytest.mark.parametrize("hurst", [pytest.param(0.3, marks=pytest.mark.esseen_thorough), 0.7])
def test_evolution_by_interpolation(hurst: float) -> None:
    """For the drift -tanh(theta x) too, the evolution equation keeps the score at 0."""
    likelihood = TANH.likelihood(hurst, 0.2)

    def stays(ito: float, rng: Generator, count: int) -> Any:
        run = Recursive(likelihood, "evolution", start_time=102.4, ito=ito).feed(
            TANH.paths(rng, count, hurst, 204.8, 0.2)
        )
        return np.abs(run.score[:, -1]) < 0.06

    for ito, expect, title in [
        (0.5, "pass", "Ito's coefficient 1/2"),
        (hurst * (2 * hurst - 1), "fail", "H(2H - 1) in place of Ito's 1/2"),
    ]:
        study = Study.batched(partial(stays, ito), block=64, settings=TANH.settings(hurst, dt=0.2))
        title = f"With {title}, most runs end where the slope of the log likelihood is below 0.06"
        assert checks.probability(
            study, at_least=0.6, expect=expect, title=title, statement=EVOLUTION, source="Bishwal, Theorem 2.3", **FEW
        )


@pytest.mark.parametrize("method", ["evolution", "switching"])
def test_one_solution(method: str) -> None:
    """No run can prove existence and uniqueness. They imply that a restart from the state reached changes nothing."""
    likelihood = EXP.likelihood(0.7, 0.1)

    def gap(rng: Generator) -> float:
        x = EXP.paths(rng, 1, 0.7, 204.8, 0.1)[0]
        whole, pieces = (Recursive(likelihood, method, start_time=102.4) for _ in range(2))
        parts = [pieces.feed(piece).estimate for piece in np.split(x, [500, 1025, 1026, 1700])]
        pair = np.array([np.concatenate(parts), whole.feed(x).estimate])
        # On a rare path the run fails. It must then do so at the same step in both.
        both_failed = np.isnan(pair).all(axis=0)
        return float(np.where(both_failed, 0, np.abs(pair[0] - pair[1])).max())

    source = f"Bishwal, Theorem {'2.2' if method == 'evolution' else '2.4'}"
    assert checks.close(
        Study(gap).draw(4).estimate,
        0,
        1e-9,
        title="Data fed in five pieces give the estimates of one piece",
        source=source,
    )


@pytest.mark.parametrize(("hurst", "start"), sampled(itertools.product(BOTH_SIDES, [-3.0, 2.0]), (0.7, -3.0)))
@pytest.mark.esseen_long
def test_switching_from_a_bad_start(hurst: float, start: float) -> None:
    """The switching algorithm reaches the MLE from far away, with few switches. Conventional Newton does not."""
    likelihood = EXP.likelihood(hurst, 1 / 160)

    def reaches(method: str, rng: Generator, count: int) -> Any:
        x = EXP.paths(rng, count, hurst, 102.4, likelihood.dt)
        run = Recursive(likelihood, method, start_time=1.6, start=start).feed(x)
        return (np.abs(run.estimate[:, -1] - likelihood.mle(x, debias=False).value) < 0.01) & (run.switches < 100)

    for method, expect, source in [
        ("switching", "pass", "Bishwal, (2.18) and Theorem 2.6"),
        ("newton", "fail", "Bishwal, (2.19)"),
    ]:
        study = Study.batched(
            partial(reaches, method), block=64, settings=EXP.settings(hurst, start=start, t="from 1.6 to 102.4")
        )
        title = f"The {method} algorithm mostly ends within 0.01 of the MLE"
        assert checks.probability(study, at_least=0.6, expect=expect, title=title, source=source, first_look=64)


@pytest.mark.parametrize("hurst", sampled(BOTH_SIDES, 0.7))
def test_recursions_with_two_parameters(hurst: float) -> None:
    """For the drift theta1 (theta2 - x), switching reaches the MLE of both parameters. Conventional Newton lags."""
    likelihood = LEVEL.likelihood(hurst, 0.1)

    def reaches(method: str, rng: Generator, count: int) -> Any:
        x = LEVEL.paths(rng, count, hurst, 204.8, likelihood.dt)
        run = Recursive(likelihood, method, start_time=102.4, start=[1.5, 2.3]).feed(x)
        best = likelihood.mle(x, debias=False)
        return (np.abs(run.estimate[:, -1] - best.value) < 0.02 * best.se).all(axis=1)

    for method, expect, source in [
        ("switching", "pass", "Bishwal, (2.18) and Theorem 2.6, for several parameters"),
        ("newton", "fail", "Bishwal, (2.19), for several parameters"),
    ]:
        study = Study.batched(partial(reaches, method), block=64, settings=LEVEL.settings(hurst, dt=likelihood.dt))
        title = f"The {method} algorithm mostly ends within 0.02 standard errors of the MLE, in speed and level"
        assert checks.probability(study, at_least=0.75, expect=expect, title=title, source=source, **FEW)


@cases(("fOU", 0.7), ("TANH", 0.3))
def test_switching_is_efficient(name: str, hurst: float) -> None:
    """The switching algorithm gets far closer to the MLE than that is to the truth, so it shares its normal limit."""
    problem, dt = PROBLEMS[name], 0.4
    likelihood = problem.likelihood(hurst, dt)

    def close_by(rng: Generator, count: int) -> Any:
        run = Recursive(likelihood, "switching", start_time=102.4, start=problem.theta + 0.3).feed(
            problem.paths(rng, count, hurst, 409.6, dt)
        )
        return np.abs(run.score[:, -1]) < 0.02 * np.sqrt(run.information[:, -1])

    study, statement = (
        Study.batched(close_by, block=64, settings=problem.settings(hurst, dt=dt)),
        r"\(I_t^{-1/2} U_t \to 0\).",
    )
    title = "The switching algorithm mostly ends within 0.02 standard errors of the MLE"
    assert checks.probability(
        study, at_least=0.75, title=title, statement=statement, source="Bishwal, Theorem 2.6", **FEW
    )


@cases(("EXP", 0.3), ("EXP", 0.7), ("fOU", 0.7))
def test_exponential_approach(name: str, hurst: float) -> None:
    """The score decays at the rate alpha, until it reaches the floor that the step leaves."""
    problem, alpha, start, span = PROBLEMS[name], 0.5, 100.0, 2.4
    likelihood = problem.likelihood(hurst, 0.1)

    def decay(rng: Generator, count: int) -> Any:
        x = problem.paths(rng, count, hurst, start + span, 0.1)
        first = np.nan_to_num(likelihood.mle(x[:, :1001], debias=False).value) + 0.1
        score = Recursive(likelihood, "evolution", start_time=start, start=first, alpha=alpha).feed(x).score
        return np.nan_to_num(np.log(np.abs(score[:, 0] / score[:, -1])) / span)

    study = Study.batched(decay, block=64, settings=problem.settings(hurst, alpha=alpha), reuse=True)
    for rate, expect in [(alpha, "pass"), (1.2 * alpha, "fail")]:
        assert checks.probability(
            study,
            at_least=0.75,
            event=partial(np.isclose, b=rate, atol=0.03),
            expect=expect,
            title=f"In most runs, the slope of the log likelihood decays at a rate within 0.03 of {rate:g}",
            statement=r"\(dU = -\alpha U\, dt\), "
            r"so \(e^{at} I_t\, (\tilde\theta_t - \theta_t) \to 0\) for \(a < \alpha\).",
            source="Bishwal, Theorem 2.7, corrected",
            **FEW,
        )


@cases(("EXP", 0.7), models=("EXP",))
def test_gradient_algorithm(name: str, hurst: float) -> None:
    """The gradient algorithm trails the MLE by a gap of order 1/t. That of conventional Newton falls more slowly."""
    likelihood, horizons = EXP.likelihood(hurst, 0.2), [51.2, 204.8]

    def gaps(method: str, rng: Generator, count: int, sizes: Any) -> Any:
        x, steps = EXP.paths(rng, count, hurst, sizes[-1], 0.2), np.rint(sizes / 0.2).astype(int)
        estimates = Recursive(likelihood, method, start_time=25.6).feed(x).estimate[:, steps - 128]
        return estimates - np.column_stack([likelihood.mle(x[:, : n + 1], debias=False).value for n in steps])

    for method, expect in [("newton", "fail"), ("gradient", "pass")]:
        study = Study.batched(
            partial(gaps, method),
            horizons,
            0.0,
            failure_rate=0.03,
            block=SMALL_BLOCK,
            settings=EXP.settings(hurst),
            reuse=True,
        )
        title = f"The gap between the {method} algorithm and the MLE falls about as 1/t"
        assert checks.consistency(
            study, tolerance=0.38, expect=expect, title=title, reason="1/t gives the factor 0.25."
        )
    if profile() == "thorough":
        statement = (
            r"If \(I_t \approx j t\), the gap has the standard deviation \(1 / (j t \sqrt{2})\); here \(j = 1/2\)."
        )
        assert checks.variance(
            study,
            2 / horizons[-1] ** 2,
            tolerance=0.3,
            title="The gap between the gradient algorithm and the MLE has the variance 2/t^2",
            statement=statement,
            reason="Terms in 1/t and dt.",
        )
