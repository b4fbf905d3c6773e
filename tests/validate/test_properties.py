"""What must hold of every check, whatever the data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from esseen import Study, checks
from esseen.suites.calibration.edges import CASES
from esseen.suites.calibration.oracles import DATA

SIZES = np.array([4, 16, 64])
ORDER = {"fail": 0, "inconclusive": 1, "pass": 2}

# Each claim about estimates in units u, centred at c.
CLAIMS = {
    "bias": lambda study, u, c: checks.bias(study, tolerance=0.05),
    "mean": lambda study, u, c: checks.mean(study, at_most=c + 0.01 * u),
    "variance": lambda study, u, c: checks.variance(study, u * u / 64),
    "quantile": lambda study, u, c: checks.quantile(study, 0.5, c),
    "distribution": lambda study, u, c: checks.distribution(study, stats.norm(c, u / 8), tolerance=0.04),
    "covariance": lambda study, u, c: checks.covariance(study, u * u / 64),
    "coverage": lambda study, u, c: checks.coverage(study),
    "normality": lambda study, u, c: checks.normality(study, u * u),
    "deviation": lambda study, u, c: checks.deviation(study, lambda x: 2 * np.exp(-32 * (x / u) ** 2)),
    "consistency": lambda study, u, c: checks.consistency(study),
    "rate": lambda study, u, c: checks.rate(study, -0.5),
    "order": lambda study, u, c: checks.order(study, 0.5),
    "berry_esseen": lambda study, u, c: checks.berry_esseen(study, u * u),
}


@pytest.mark.parametrize("name", CLAIMS)
@given(seed=st.integers(0, 999), unit=st.floats(-60, 60).map(lambda e: 10**e), centre=st.floats(-100, 100))
def test_units_and_origin_change_nothing(name, seed, unit, centre):
    errors = (np.random.default_rng(seed).gamma(SIZES, size=(8000, 3)) - SIZES) / SIZES

    def judged(u, c):
        results = {"estimate": c + u * errors, "se": u / np.sqrt(SIZES) * np.ones_like(errors)}
        return CLAIMS[name](Study.from_results(results, SIZES, c), u, c)

    plain, moved = judged(1.0, 0.0), judged(unit, centre * unit)
    assert moved.verdict == plain.verdict
    if name == "distribution":
        # The cuts of the grid fall elsewhere, which moves the distance by at most the probability of a cell.
        ends = [(each.measures[0].interval.lower, each.measures[0].interval.upper) for each in (moved, plain)]
        assert ends[0] == pytest.approx(ends[1], abs=3e-4)
        return
    assert sorted(m.width_ratio for m in moved.measures) == pytest.approx(
        sorted(m.width_ratio for m in plain.measures), rel=1e-5
    )


@pytest.mark.parametrize("case", [case for case in CASES if case[1] == "upper"], ids=lambda case: case[0])
@given(
    seed=st.integers(0, 999),
    factors=st.lists(st.floats(0.3, 1.9), min_size=2, max_size=2),
    data=st.sampled_from(list(DATA)),
)
def test_a_wider_tolerance_never_makes_a_verdict_worse(case, seed, factors, data):
    edge = CASES[case](DATA[data])
    results = edge.draw(np.random.default_rng(seed), 4096)
    narrow, wide = (edge.judge(results, factor * edge.discrepancy, 0.01) for factor in sorted(factors))
    assert ORDER[narrow.verdict] <= ORDER[wide.verdict]
    if narrow.certified and narrow.certified < 1 and case[0] != "normality_by_quartiles":
        assert edge.judge(results, narrow.certified, 0.01).verdict == "pass"


@given(seed=st.integers(0, 999), chunk=st.integers(1, 3000), drawn=st.integers(1, 5000))
def test_chunking_changes_no_finding(seed, chunk, drawn):
    def study():
        return Study(lambda rng: rng.exponential(), truth=1.0, name="a", seed=seed, reuse=True)

    expected = checks.bias(study(), tolerance=0.2, label="x").to_json()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("esseen.studies.replicates.dispatch._LARGEST_CHUNK", chunk)
        chunked = study()
        chunked.draw(drawn)
        assert checks.bias(chunked, tolerance=0.2, label="x").to_json() == expected
