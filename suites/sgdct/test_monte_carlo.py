"""Theorem 5.2 of Bishwal, on the mean of n independent runs."""

import math

import pytest

from esseen import Study, checks, profile
from esseen.suites.sgdct import subjects
from esseen.suites.sgdct.oracles import OrnsteinUhlenbeck

BASE = OrnsteinUhlenbeck()
SHEVTSOVA = 0.4748


@pytest.mark.esseen_long
def test_theorem_5_2() -> None:
    """The mean of n runs, centred rightly, nears the normal law as one over the root of n (OU model)."""
    sizes = [4, 8, 16, 32, 64] + ([128, 256] if profile() == "thorough" else [])
    # An early stop leaves the estimate skewed, which lifts the distances above the noise of the simulation.
    exact = BASE.moments(1)
    repaired = Study.batched(
        subjects.AverageOfRuns(subjects.on_ou(BASE), t=1), sizes, exact.mean, size_name="n", reuse=True
    )
    assert checks.berry_esseen(
        repaired,
        exact.variance,
        label="repaired",
        title=r"Centred rightly, the mean of n runs nears the normal law as \(n^{-1/2}\)",
        statement=r"\(\sup_x |P(\sqrt{n}\,(\hat\theta_{n,t} - m_t)/s_t \leq x) - \Phi(x)| \leq C\, n^{-1/2}\), "
        r"where \(m_t\) and \(s_t\) are the true mean and standard deviation of \(\theta_t\).",
        source="Bishwal, Theorem 5.2, corrected",
    )

    printed = Study.batched(
        subjects.AverageOfRuns(subjects.on_ou(BASE), t=100), [4, 8, 16, 32, 64], BASE.theta, reuse=True
    )
    for label, factor, title in [
        ("printed", 1, "scaled as printed"),
        ("printed-with-t", 100, "with only the missing factor t restored"),
    ]:
        assert checks.berry_esseen(
            printed,
            BASE.limit_variance / factor,
            expect="fail",
            label=label,
            title=f"The mean of n runs nears the normal law, {title}",
            statement=rf"\(\sup_x |P(\sqrt{{n{'t' * (factor > 1)}/J}}\,(\hat\theta_{{n,t}} - \theta^*) \leq x) "
            r"- \Phi(x)| \leq C\, n^{-1/2}\). Averaging runs does not remove the bias of each.",
            source="Bishwal, Theorem 5.2",
        )

    assert checks.berry_esseen(
        repaired,
        exact.variance,
        constant=SHEVTSOVA * abs(exact.skewness),
        label="shevtsova",
        title="Shevtsova's bound holds at every n",
        statement=r"\(D_n \leq 0.4748\, \beta / \sqrt{n}\), with \(\beta = E|\theta_t - m_t|^3 / s_t^3\). "
        r"The skewness, which is known exactly and no larger in size, stands in for \(\beta\): a stronger claim.",
        source="Shevtsova 2011",
    )
    # Shevtsova's bound is loose enough to pass a wrong kernel, so the constant is held to its limit from both sides.
    limit = abs(exact.skewness) / (6 * math.sqrt(2 * math.pi))
    for share, expect in [(1.5, "pass"), (0.5, "fail")]:
        assert checks.berry_esseen(
            repaired,
            exact.variance,
            constant=share * limit,
            expect=expect,
            label=f"constant-{share:g}",
            title=f"The distance is at most {share:g} times what the Edgeworth series predicts",
            statement=rf"\(\sqrt{{n}}\, D_n \to |\mathrm{{skewness}}| / (6 \sqrt{{2\pi}}) = {limit:.4f}\).",
            source="The Edgeworth series",
        )
