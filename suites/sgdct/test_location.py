"""The location model, where the law of the estimate is known exactly."""

import functools
import math

from scipy import stats

from esseen import Study, checks
from esseen.suites.sgdct import subjects
from esseen.suites.sgdct.oracles import Location

EXACT_LAW = (
    r"\(X\) cancels from the update, so \(\theta_t\) is Gaussian, with a mean and variance that obey a recursion."
)


def test_exact_law() -> None:
    """The estimate has its exact Gaussian law at a finite time (location model)."""
    setting, t = Location(k=0.75, sigma=0.5), 20
    exact = setting.moments(t)
    spread = math.sqrt(exact.variance)
    study = Study.batched(subjects.on_location(setting), [t], exact.mean, reuse=True)
    law = stats.norm(exact.mean, spread)
    assert checks.distribution(
        study, law, title="The estimate has its exact law", statement=EXACT_LAW, source="Bishwal, (3.13), corrected"
    )
    assert checks.distribution(
        study,
        stats.norm(exact.mean, spread * setting.sigma),
        expect="fail",
        label="printed-3.13",
        title="The estimate has the law that the printed equation of its error gives",
        statement=r"The noise of the error is printed as \(\alpha_t f'\, dW\). It is \(\alpha_t f'\, dW / \sigma\).",
        source="Bishwal, (3.13)",
    )
    for share, expect in [(1.0, "pass"), (0.5, "fail")]:
        assert checks.deviation(
            study,
            functools.partial(_chernoff, share * exact.variance),
            expect=expect,
            label=f"variance-{share:g}",
            title=f"Chernoff's tail bound holds with {'half the' if share < 1 else 'the'} exact variance",
            statement=r"A Gaussian of variance \(v\) has \(P(|\theta_t - m_t| > x) \leq 2 \exp(-x^2 / 2v)\).",
        )


def _chernoff(variance: float, x: float) -> float:
    return 2 * math.exp(-x * x / (2 * variance))


def test_limit_theorems() -> None:
    """Consistency, the rates and the CLT hold at the default tolerances (location model)."""
    setting = Location(k=2.0, sigma=0.5)
    study = Study.batched(subjects.on_location(setting), [16, 32, 64, 128, 256], setting.theta, reuse=True)
    assert checks.consistency(study, title="SGDCT is consistent", source="Bishwal, (3.2)")
    for p in (1, 2, 4):
        assert checks.rate(
            study,
            -0.5,
            p,
            label=f"L{p}",
            title=rf"The \(L^{p}\) error falls as \(t^{{-1/2}}\)",
            source="Bishwal, (3.11)",
        )
    title, source = "The scaled error is normal, with the corrected variance", "Bishwal, (3.12), with (3.6) corrected"
    assert checks.normality(study, setting.limit_variance, title=title, source=source)


def test_condition_a10() -> None:
    """The distance to normal falls at the full rate only if the learning rate is large enough (location model)."""
    for k, expect in [(1.25, "pass"), (0.75, "fail")]:
        setting = Location(k)
        assert checks.berry_esseen(
            Study.batched(subjects.on_location(setting), [4, 8, 16, 32, 64], setting.theta, size_name="t"),
            setting.limit_variance,
            expect=expect,
            label=f"k-{k:g}",
            title=f"The distance falls as one over the root of t, with a {'large' if k > 1 else 'small'} learning rate",
            statement=rf"With \(k = C_\alpha \bar g'' = {k:g}\), the distance falls as \(t^{{-(k - 1/2)}}\).",
            source=f"Bishwal, Theorem 5.1 {'with' if k > 1 else 'without'} (A10)",
        )
