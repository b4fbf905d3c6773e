"""A calibration says nothing unless its subjects really sit on the edge, and the checks really give intervals there."""

import numpy as np
import pytest
from scipy import stats

from esseen import Study, checks
from esseen.suites.calibration.edges import CASES
from esseen.suites.calibration.oracles import DATA, verdict_probabilities
from esseen.suites.calibration.rare_misses import MissRatio, discretised


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_the_discrepancy_is_where_the_verdict_turns(case, data):
    edge, rng = CASES[case](DATA[data]), np.random.default_rng(0)
    results = edge.draw(rng, 2**18)
    assert edge.judge(results, 1.3 * edge.discrepancy, 0.01).verdict == "pass"
    assert edge.judge(results, 0.7 * edge.discrepancy, 0.01).verdict == "fail"
    findings = [edge.judge(edge.draw(rng, edge.replicates), edge.discrepancy, 0.1) for _ in range(5)]
    assert sum(not any(m.interval.withheld for m in finding.measures) for finding in findings) >= 3


def test_verdict_probabilities_of_two_coin_tosses():
    # The first toss fails on 0 and is otherwise undecided; then a count of 2 passes.
    assert verdict_probabilities(0.3, [1, 2], [(1, 2, 1, 1), (0, 2, 2, 2)]) == pytest.approx((0.09, 0.7))


def test_importance_sampling_recovers_a_known_miss_rate():
    def known_variance(values, level):
        return values.mean() + stats.norm.ppf([level / 2, 1 - level / 2]) / np.sqrt(len(values))

    assert checks.mean(
        Study(MissRatio(discretised(stats.norm()), 1024, 1e-7, known_variance)), at_least=0.7, at_most=1.3
    )
