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
    study = Study.batched(subjects.on_location(setting), [t], exact.mean)
    law = stats.norm(exact.mean, spread)
    assert checks.distribution(
        study, law, title="The law matches the exact one", statement=EXACT_LAW, source="Derived in this project"
    )
    assert checks.distribution(
        study,
        stats.norm(exact.mean, spread * setting.sigma),
        expect="fail",
        label="printed-3.13",
        title="The law matches the one that follows from (3.13) as printed",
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
    study = Study.batched(subjects.on_location(setting), [16, 32, 64, 128, 256], setting.theta)
    assert checks.consistency(study, title="SGDCT is consistent", source="Bishwal, section 3")
    for p in (1, 2, 4):
        assert checks.rate(
            study,
            -0.5,
            p,
            label=f"L{p}",
            title=rf"The \(L^{p}\) error falls as \(t^{{-1/2}}\)",
            source="Bishwal, (3.11)",
        )
    title, source = "The scaled error is normal, with the corrected J", "Bishwal, (3.12), with (3.6) corrected"
    assert checks.normality(study, setting.limit_variance, title=title, source=source)


def test_condition_a10() -> None:
    """Theorem 5.1 needs its condition (A10) on the learning rate (location model)."""
    for k, expect in [(1.25, "pass"), (0.75, "fail")]:
        setting = Location(k)
        assert checks.berry_esseen(
            Study.batched(subjects.on_location(setting), [4, 8, 16, 32, 64], setting.theta),
            setting.limit_variance,
            expect=expect,
            label=f"k-{k:g}",
            title=f"Theorem 5.1 with a learning rate that {'meets' if k > 1 else 'breaks'} (A10)",
            statement=rf"With \(k = C_\alpha \bar g'' = {k:g}\), the distance falls as \(t^{{-(k - 1/2)}}\).",
            source="Bishwal, Theorem 5.1",
        )
