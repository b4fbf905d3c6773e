"""A pin knows a study's components by their names."""

from collections import namedtuple

import numpy as np
import pytest

from esseen import RunSettings, Study
from esseen.baselines.comparing import compare, gives_stored_replicates, lacks, mismatch
from esseen.baselines.pinning import pin

TRUTH = {"alpha": 1, "beta": 2}


def study(arrange, truth=TRUTH):
    def fit(rng, count):
        return arrange(rng.normal(1, 1, count), rng.normal(2, 3, count))

    return Study.batched(fit, truth=truth, name="a", block=4096, parallel=False)


def in_order(a, b):
    return {"alpha": a, "beta": b}


def reordered(a, b):
    return {"beta": b, "alpha": a}


@pytest.mark.parametrize("truth", [None, TRUTH])
def test_swapped_components_fail_and_reordered_keys_pass(truth):
    baseline = pin(study(in_order, truth))
    same, swapped = study(reordered, truth), study(reordered_and_swapped, truth)
    assert (mismatch(same, baseline), mismatch(swapped, baseline), lacks(same, baseline)) == ("", "", ())
    assert gives_stored_replicates(same, baseline)
    assert not gives_stored_replicates(swapped, baseline)
    [(passed, seen)] = compare(same, baseline)
    [(failed, _)] = compare(swapped, baseline)
    assert (passed.verdict, failed.verdict) == ("pass", "fail")
    spread = "RMSE" if truth else "standard deviation"
    assert [seen.figures[f"{spread} of {name}"] for name in TRUTH] == pytest.approx([1, 3], rel=0.05)


def reordered_and_swapped(a, b):
    return {"beta": a, "alpha": b}


def test_a_fail_names_the_component_wherever_it_now_stands():
    [(finding, _)] = compare(study(lambda a, b: reordered(a, b + 1)), pin(study(in_order)))
    assert {measure.name.rpartition(" of ")[2] for measure in finding.measures if measure.verdict == "fail"} == {"beta"}


def test_the_fields_of_a_named_tuple_are_names_too():
    def labelled(fields):
        row = namedtuple("Row", fields)
        run = RunSettings(replicates=1024)
        return Study(lambda rng: row(alpha=rng.normal(), beta=rng.normal(5)), name="a", parallel=False, run=run)

    [(finding, _)] = compare(labelled("beta alpha"), pin(labelled("alpha beta")))
    assert finding.verdict == "pass"


def test_other_names_are_not_compared_and_new_names_go_by_place():
    def plain(a, b):
        return np.column_stack([a, b])

    named = pin(study(in_order, None))
    assert "from alpha, beta to alpha, gamma" in mismatch(study(lambda a, b: {"alpha": a, "gamma": b}, None), named)
    assert "from alpha, beta to none" in mismatch(study(plain, None), named)
    nameless = pin(study(plain, None))
    [(finding, _)] = compare(study(in_order, None), nameless)
    assert (finding.verdict, "has no names" in finding.reason) == ("pass", True)
    assert ["it has none" in lack for lack in lacks(study(in_order, None), nameless)] == [True]


def test_a_truth_in_a_list_does_not_follow_reordered_keys():
    assert "from 1, 2 to 2, 1" in mismatch(study(reordered, [1, 2]), pin(study(in_order, [1, 2])))
