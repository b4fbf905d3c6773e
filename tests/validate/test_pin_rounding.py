"""A pin overlooks the last bits of values on a lattice, and still sees a real change in them."""

import numpy as np
import pytest

from esseen import RunSettings, Study
from esseen.baselines.comparing import compare
from esseen.baselines.guards.cuts import Groups, Rounding
from esseen.baselines.pinning import pin
from esseen.results.outputs import changes

DOUBLE = Rounding(2.0**-40, offset=0.0)


def pairwise(terms):
    return terms.sum(axis=1)


def in_turn(terms):
    return terms.cumsum(axis=1)[:, -1]


def exact(terms):
    return terms.astype(float).sum(axis=1).round(4).astype(terms.dtype)


def tenths(rng, count, rate, terms=50):
    return 0.1 * (rng.random((count, terms)) < rate)


def total(rng, count, add, rate):
    return add(tenths(rng, count, rate))


def single(rng, count, add, rate):
    return add(tenths(rng, count, rate, 12).astype(np.float32))


def walk(rng, count, add, rate):
    """Its zeros are residues such as 3e-17."""
    return add(2 * tenths(rng, count, rate, 20) - 0.1)


def distance(rng, count, add, rate):
    """Its range ends at such a zero."""
    return np.abs(walk(rng, count, add, rate))


def far_from_zero(rng, count, add, rate):
    return add(tenths(rng, count, rate, 20) + 1e6 / 3)


def mostly_zero(rng, count, add, rate):
    """Clipping leaves nothing but the residues."""
    balanced = rng.permuted(np.tile([0.1, 0.2, -0.3], (count, 4)), axis=1)
    return add(balanced) + (rng.random(count) < rate**9)


def many(rng, count, add, rate):
    """So many components have their dependence guarded at their medians."""
    return add(tenths(rng, 11 * count, rate, 16)).reshape(count, 11)


def with_pvalues(rng, count, add, rate):
    return {"estimate": rng.standard_normal(count), "pvalue": add(tenths(rng, count, rate, 20) / 2.1)}


def with_widths(rng, count, add, rate):
    """Nearly half are just 5% wider than the median. A few unbounded ones rule out a guard on the mean width."""
    width = 2 * rate * add(np.c_[np.full((count, 20), 0.1), tenths(rng, count, 0.45, 1)])
    upper = np.where(rng.random(count) < 0.01, np.inf, width)
    return {"estimate": rng.random(count), "lower": np.zeros(count), "upper": upper}


LATTICES = [
    (total, None),
    (single, None),
    (walk, None),
    (distance, None),
    (far_from_zero, None),
    (mostly_zero, None),
    (mostly_zero, 0),
    (many, None),
    (with_pvalues, None),
    (with_widths, None),
]


def verdict(study, baseline):
    [comparison] = compare(study, baseline)
    return comparison.finding.verdict


@pytest.mark.parametrize(("subject", "truth"), LATTICES)
def test_another_order_of_summation_passes_and_another_rate_fails(subject, truth):
    def study(add, rate=0.5):
        run = RunSettings(replicates=2**16)
        return Study.batched(lambda rng, count: subject(rng, count, add, rate), truth=truth, name="a", run=run)

    for old in (pairwise, in_turn, exact):
        baseline = pin(study(old))
        assert [verdict(study(new), baseline) for new in (pairwise, in_turn, exact)] == ["pass"] * 3
        assert verdict(study(in_turn, rate=0.7), baseline) == "fail"


def test_a_chain_on_a_lattice_may_respell_its_state_but_not_move_less():
    def chain(add, moving):
        def draw(rng, count):
            return add(tenths(rng, count, 0.5, 20))

        def step(rng, x):
            return np.where(rng.random(len(x)) < moving, draw(rng, len(x)), x)

        return Study.chain(step, draw, steps=1, batched=True, name="a", run=RunSettings(replicates=2**14))

    baseline = pin(chain(pairwise, 0.8))
    points = [point for guard in baseline.sizes[0].guards if guard.kind == "stayed" for point in guard.points]
    assert np.array(points) % 0.1 == pytest.approx(0.05)
    assert verdict(chain(in_turn, 0.8), baseline) == "pass"
    assert verdict(chain(in_turn, 0.4), baseline) == "fail"


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([0.3, 0.1 + 0.2, 0.4], 2),
        ([-3e-17, 0.0, 6e-17, 0.1], 2),
        (1.7e15 + np.arange(20), 20),
        (np.logspace(-300, -1, 3000), 3000),
        ([0.0, 1e-6, 1.0], 3),
        ([-1.7e308, 1.7e308], 2),
        ([1.0], 1),
    ],
)
def test_only_close_values_beside_a_wide_gap_are_one(values, count):
    groups = Groups.of(np.array(values), DOUBLE)
    assert len(groups) == count
    assert (groups.highest <= groups.cuts).all()
    assert (groups.cuts[:-1] < groups.lowest[1:]).all()


def test_no_cut_lies_on_a_point_of_the_lattice_that_was_not_drawn():
    cut = Groups.of(np.array([0.2, 0.4]), DOUBLE).cuts[0]
    assert (cut > 0.3) == (cut > np.nextafter(0.1 + 0.2, 1))


def test_the_table_shows_a_change_that_is_small_beside_the_mean():
    def study(mean):
        return Study.batched(lambda rng, count: rng.normal(mean, 1, count), name="a", run=RunSettings(replicates=4096))

    baseline = pin(study(1e9))
    [(_, seen)] = compare(study(1e9 + 0.3), baseline)
    means = {"old": baseline.sizes[0].figures["mean"], "new": seen.figures["mean"]}
    figure = {"study": "a", "size": None, "figure": "mean", "outcome": "fail"} | means
    [row] = changes.table({"baseline": {"figures": [figure], "pinned": None}}, with_passes=False)
    assert float(row.new) - float(row.old) == pytest.approx(0.3, abs=0.1)
