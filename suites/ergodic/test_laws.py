"""Invariant laws that are known in closed form."""

from typing import Any

import numpy as np
import pytest
from scipy import stats

from esseen import Study, checks
from esseen.kernels import models
from esseen.kernels.ergodic import ErgodicInterval, ErgodicMean, InvariantLaw, Manufactured, Steps
from esseen.suites.ergodic import oracles
from esseen.suites.ergodic.problems import OU, PAPER, WELL, Scaled

GIBBS = r"\(dX = -\nabla V\, dt + \sigma\, dW\) has the invariant density \(C \exp(-2V/\sigma^2)\)."
STEP_BIAS = "It leaves room for the bias of the step, and for what remains of the start."


def test_gibbs_law() -> None:
    """Langevin's diffusion in a double well has the Gibbs law, whose exponent the slides misprint."""
    scheme = ErgodicMean(WELL, "x^2", Steps(0.01))
    states = Study.batched(scheme.states, [600], settings=scheme.describe(), reuse=True)
    for sharpness, expect, name in [(2.0, "pass", "exp(-2V)"), (0.5, "fail", "exp(-V/2)")]:
        about: dict[str, Any] = {
            "expect": expect,
            "statement": GIBBS,
            "source": f"{PAPER}, setting 2",
            "reason": STEP_BIAS,
        }
        law = oracles.gibbs_cdf(oracles.well, sharpness)
        title = f"In a double well V with unit noise, the long-run density is proportional to {name}"
        assert checks.distribution(states, law, tolerance=0.015, title=title, **about)
        truth = oracles.gibbs_mean(np.square, oracles.well, sharpness)
        study = Study.batched(ErgodicMean(WELL, "x^2", Steps(0.1, 1 / 3), x0=1.0), [10_000], truth)
        assert checks.bias(
            study,
            absolute=True,
            tolerance=0.015,
            title=f"The long-run mean of x^2 in a double well V is {truth:.4f}, as the density {name} gives",
            **about,
        )


def test_annealing_weights() -> None:
    """As the noise fades, two equally deep wells share the mass by their widths, not equally."""
    statement = r"\(\nu_\sigma\) tends to weights proportional to \((\det D^2 V)^{-1/2}\) on the minima of \(V\)."
    potential, source = "(x^2 - 1)^2*(x^2 + 1.2*x + 1)/8", f"{PAPER}, setting 2"
    cold = InvariantLaw(models.langevin(potential, 0.05)).mean("x < 0")
    # A path crosses too seldom to simulate at that noise, so simulation takes a warmer one.
    scheme = ErgodicMean(models.langevin(potential, 0.4), "x < 0", Steps(0.02), x0=1.0, burn_in=3000)
    warm = float(oracles.gibbs_cdf(oracles.tilted_well, 2 / 0.4**2)(0.0))
    for limit, share, expect in [(2 / 3, warm, "pass"), (0.5, 0.5, "fail")]:
        title = f"Of two equally deep wells, the wider holds {limit:.3f} of the mass at noise 0.05, by quadrature"
        assert checks.close(cold, limit, 0.002, expect=expect, title=title, statement=statement, source=source)
        study = Study.batched(scheme, [8000], share)
        title = f"Of two equally deep wells, the wider holds {share:.3f} of the mass at noise 0.4, by simulation"
        assert checks.bias(
            study, absolute=True, tolerance=0.03, expect=expect, title=title, source=source, reason=STEP_BIAS
        )


def test_gamma_law() -> None:
    """The Heston variance has a gamma law, and its scheme stays real where Feller's condition fails."""
    scheme = ErgodicMean(models.cir(1, 1, 1), "v", Steps(0.01), x0=1.0)
    states = Study.batched(scheme.states, [600], settings=scheme.describe(), reuse=True)
    source = f"{PAPER}, other applications"
    for shape, expect in [(2, "pass"), (1, "fail")]:
        law, title = stats.gamma(shape, scale=1 / shape), f"Heston's variance settles to a gamma law of shape {shape}"
        assert checks.distribution(
            states, law, tolerance=0.015, expect=expect, title=title, source=source, reason=STEP_BIAS
        )
    rough = ErgodicMean(models.cir(1, 1, 2), "v", Steps(0.05), x0=1.0)
    title = "Where Heston's variance can reach zero, no path breaks and the long-run mean is right"
    assert checks.bias(Study.batched(rough, [4000], 1.0), absolute=True, tolerance=0.03, title=title, reason=STEP_BIAS)


@pytest.mark.esseen_long
def test_ten_assets() -> None:
    """Ten correlated Heston variances have the right long-run moments, and feel their correlation."""
    levels = np.linspace(0.8, 1.2, 10)
    model = models.heston_variances(1.0, levels, 0.8, 0.6 * np.eye(10) + 0.4)
    independent = models.heston_variances(1.0, levels, 0.8, np.eye(10))
    about: dict[str, Any] = {"absolute": True, "tolerance": 0.04, "reason": STEP_BIAS}
    for generator_of, expect, name in [(model, "pass", "their own law"), (independent, "fail", "independence")]:
        functions = [Manufactured(generator_of, "v1*v10").f, "v1", "v10", "v5^2"]
        truth = [0.0, levels[0], levels[9], levels[4] ** 2 + levels[4] * 0.8**2 / 2]
        study = Study.batched(ErgodicMean(model, functions, Steps(0.02), x0=levels, burn_in=200), [2200], truth)
        title = f"Ten correlated Heston variances have the long-run moments that {name} implies"
        assert checks.bias(study, expect=expect, title=title, **about)


@pytest.mark.esseen_thorough
@pytest.mark.parametrize("name", ["well", "cir"])
def test_limit_variance(name: str) -> None:
    """The variance of Z is the one that the Poisson solver gives, where no deviation bound applies."""
    if name == "well":
        mean = ErgodicMean(WELL, "x^2", Steps(0.1, 1 / 3), x0=1.0)
    else:
        mean = ErgodicMean(models.cir(1, 1, 1), "v^2", Steps(0.2, 1 / 3), x0=1.0, noise="rademacher")
    solution = InvariantLaw(mean.paths.model).solve(mean.functions[0])
    centre = solution.bias(mean.paths.noise) * mean.steps.total(100_000, 2) / mean.steps.total(100_000) ** 0.5
    study = Study.batched(Scaled(mean, solution.mean), [100_000], centre, reuse=True)
    title = "The scaled error of the time average has the {} that quadrature predicts"
    assert checks.variance(
        study,
        solution.limit_variance,
        tolerance=0.08,
        title=title.format("variance"),
        reason="The default, plus terms of order 1/Gamma.",
    )
    assert checks.bias(study, tolerance=0.08, title=title.format("mean"), reason="The default, plus the start term.")


def test_the_asymptotic_interval() -> None:
    """The default interval of long_run_mean covers, at a step so large that an interval ignoring its bias does not."""
    steps, paths, truth = Steps(0.3, 1 / 3), 8, 1.0
    about: dict[str, Any] = {"tolerance": 0.4, "reason": "Each replicate is a whole run of the procedure."}
    study = Study.batched(ErgodicInterval(OU, "x^2", steps=steps, paths=paths, x0=3.0), [3000], truth, block=64)
    assert checks.coverage(study, title="The default interval for a long-run mean covers, at a large step", **about)

    mean = ErgodicMean(OU, "x^2", steps, x0=3.0)

    def naive(rng: np.random.Generator, count: int) -> dict[str, oracles.Floats]:
        means = mean(rng, count * paths, [3000]).reshape(count, paths)
        return {"estimate": means.mean(axis=1), "se": stats.sem(means, axis=1)}

    title = "A plain Student interval across the paths covers the long-run mean, at a large step"
    assert checks.coverage(Study.batched(naive, truth=truth), df=paths - 1, expect="fail", title=title, **about)
