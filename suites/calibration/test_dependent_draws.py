"""How often the checks of runs, stored chains and densities are wrong, at a raised alpha."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import special, stats

from esseen import Finding, Study, checks, unrecorded
from esseen.suites.calibration import chains
from esseen.suites.calibration.oracles import Floats
from esseen.suites.calibration.rates import ALPHA, RIGHT, WRONG_FAIL, WRONG_PASS, claim_rates, mistake
from esseen.suites.profiles import sampled

SHIFT = 0.3
DISTANCE = 2 * float(special.ndtr(SHIFT / 2)) - 1
NORMAL = stats.norm()
THOROUGH = pytest.mark.esseen_thorough


def _log_normal(x: Floats) -> Floats:
    return -(x**2) / 2


# Each check of standard normal draws that are moved up by SHIFT, and its true discrepancy.
EDGES: dict[str, tuple[Callable[..., Finding], float]] = {
    "distribution": (lambda study, **options: checks.distribution(study, NORMAL, **options), DISTANCE),
    "quantile": (lambda study, **options: checks.quantile(study, 0.5, 0, **options), float(special.ndtr(SHIFT)) - 0.5),
    "bias": (checks.bias, SHIFT),
    "variance": (lambda study, **options: checks.variance(study, 1 / 1.2, **options), 0.2),
}


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**53))


def _dependent(rng: np.random.Generator) -> Floats:
    return np.asarray(chains.autoregression(rng, 1, int(rng.integers(20, 60)), 0.9)[0] + SHIFT)


def _weighted(rng: np.random.Generator) -> dict[str, Floats]:
    """Conditional importance sampling: one draw is exact, so that normalised weights leave no bias."""
    draws = np.r_[rng.standard_normal(), rng.normal(0, 1.5, 15)]
    return {"draws": draws + SHIFT, "log_weights": draws**2 * (1 / 1.5**2 - 1) / 2}


RUNS = {"dependent": _dependent, "weighted": _weighted}


@pytest.mark.parametrize(
    ("check", "kind"),
    [
        pytest.param(check, kind, marks=[] if (check, kind) == ("distribution", "weighted") else [THOROUGH])
        for check in EDGES
        for kind in RUNS
    ],
)
def test_runs(check: str, kind: str) -> None:
    """Wrong verdicts on the edge of the tolerance."""
    judged, discrepancy = EDGES[check]
    count = 64 if check in ("distribution", "quantile") else 256

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = Study.runs(RUNS[kind], truth=0.0, name="inner", seed=_seed(rng), reuse=True)
        options = {"alpha": ALPHA, "first_look": count // 2, "max_replicates": count}
        return mistake(lambda tolerance: judged(study, tolerance=tolerance, **options).verdict, discrepancy)

    assert all(claim_rates(run, f"{check}, {kind} runs"))


@pytest.mark.parametrize("check", [pytest.param(check, marks=[] if check == "bias" else [THOROUGH]) for check in EDGES])
def test_stored_chains_on_the_edge(check: str) -> None:
    judged, discrepancy = EDGES[check]

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = Study.from_chains(chains.autoregression(rng, 2, 1500, 0.5) + SHIFT, truth=0.0)
        return mistake(lambda tolerance: judged(study, tolerance=tolerance, alpha=ALPHA).verdict, discrepancy)

    assert all(claim_rates(run, f"{check}, stored chains"))


def _of_root(root: float) -> Callable[[np.random.Generator], Floats]:
    """Chains that are only just long enough, where batches are most alike."""
    return functools.partial(chains.autoregression, chains=2, length=round(250 * (1 + root) / (1 - root)), root=root)


STORED: dict[str, Callable[[np.random.Generator], Floats]] = {
    **{f"root {root}": _of_root(root) for root in (0, 0.5, 0.9, 0.99, 0.999)},
    "two modes, seldom left": functools.partial(chains.two_modes, chains=2, length=2000, switch=1e-4),
    "two modes, often left": functools.partial(chains.two_modes, chains=2, length=3000, switch=0.1),
    "sticky": functools.partial(chains.sticky, chains=1, length=4000, scale=0.8),
    "very sticky": functools.partial(chains.sticky, chains=1, length=4000, scale=0.5),
}


@pytest.mark.parametrize("kind", sampled(STORED, "root 0.9", "two modes, seldom left"))
@pytest.mark.parametrize("check", [pytest.param("distribution", marks=THOROUGH), "stationary"])
def test_right_chains(check: str, kind: str) -> None:
    """A right chain may be inconclusive, but must not be refuted by a strict check."""
    has_two_modes = kind.startswith("two modes")
    stated: Any = chains.cdf_of_two_modes if has_two_modes else NORMAL
    if check == "stationary":
        stated = chains.log_density_of_two_modes if has_two_modes else _log_normal

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            finding = getattr(checks, check)(Study.from_chains(STORED[kind](rng)), stated, alpha=ALPHA)
        return WRONG_FAIL if finding.verdict == "fail" else RIGHT

    assert all(claim_rates(run, f"{check}, stored chains, {kind}", verdicts=["fail"]))


def test_a_chain_taken_for_independent_draws_is_caught() -> None:
    """The calibration can fail: this is what the batches are for."""

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = Study.from_results(chains.autoregression(rng, 1, 2000, 0.9)[0], independent=True)
            return WRONG_FAIL if checks.stationary(study, _log_normal, alpha=ALPHA).verdict == "fail" else RIGHT

    assert all(claim_rates(run, "stationary, a chain taken for independent draws", expect="fail", verdicts=["fail"]))


@pytest.mark.parametrize("kind", ["draws", pytest.param("runs", marks=THOROUGH)])
def test_stationary(kind: str) -> None:
    """Skewed draws with the right density are seldom refuted. Those that are off by over the tolerance seldom pass."""

    def study_of(draw: Callable[[np.random.Generator, int], Floats], rng: np.random.Generator) -> Study:
        if kind == "runs":
            return Study.runs(lambda rng: draw(rng, 30).repeat(3, axis=0), name="inner", seed=_seed(rng))
        return Study.from_results(draw(rng, 1000), independent=True)

    def run(rng: np.random.Generator) -> int:
        options: Any = {"alpha": ALPHA, "max_replicates": 128} if kind == "runs" else {"alpha": ALPHA}
        with unrecorded():
            right = study_of(lambda rng, count: rng.exponential(size=count), rng)
            if checks.stationary(right, stats.expon.logpdf, strict=True, **options).verdict == "fail":
                return WRONG_FAIL
            # A tolerance is the drift of a normal law only to within the tuning of the moves, which is about 5%.
            shifted = study_of(lambda rng, count: rng.normal(SHIFT, size=count), rng)
            return WRONG_PASS if checks.stationary(shifted, _log_normal, tolerance=0.95 * SHIFT, **options) else RIGHT

    assert all(claim_rates(run, f"stationary, independent {kind}"))


@THOROUGH
def test_weighted_posterior() -> None:
    """The fit draws from the posterior, and gives each draw a weight that says nothing of it."""

    def fit(rng: np.random.Generator, y: Floats) -> dict[str, Floats]:
        return {
            "draws": rng.normal(y[:, None] / 2, 0.5**0.5, (len(y), 60)),
            "log_weights": rng.normal(size=(len(y), 60)),
        }

    def run(rng: np.random.Generator) -> int:
        with unrecorded():
            study = Study.posterior(
                lambda rng, count: rng.normal(size=count),
                lambda rng, theta: rng.normal(theta),
                fit,
                batched=True,
                block=32,
                name="inner",
                seed=_seed(rng),
            )
            return WRONG_FAIL if checks.uniformity(study, alpha=ALPHA, max_replicates=256).verdict == "fail" else RIGHT

    assert all(claim_rates(run, "uniformity, weighted posterior draws", verdicts=["fail"]))
