"""Labelled values are matched with components by name, in any order."""

import collections

import numpy as np
import pandas as pd
import pytest

from esseen import Experiment, Study, UsageError, checks

Pair = collections.namedtuple("Pair", "b a")


def named(a, b, **options):
    return Study.batched(lambda rng, count: {"a": rng.normal(a, 1, count), "b": rng.normal(b, 2, count)}, **options)


@pytest.mark.parametrize("truth", [pd.Series({"b": 2, "a": 1}), Pair(2, 1)])
def test_a_labelled_truth_goes_by_name(truth):
    assert checks.bias(named(1, 2, truth=truth))
    assert checks.bias(named(2, 1, truth=truth)).verdict == "fail"
    experiment = Experiment(lambda rng: rng.normal(), {"m": lambda rng, x: {"a": 1 + x, "b": 2 + x}}, truth=truth)
    assert all(abs(cell.measures["bias"][0]) < 0.5 for cell in experiment.performance(200).cells)


def test_other_labels_are_refused_and_a_plain_vector_goes_by_place():
    with pytest.raises(UsageError, match="Use the same names"):
        checks.bias(named(1, 2, truth=pd.Series({"a": 1, "c": 2})))
    assert checks.bias(Study.batched(lambda rng, n: rng.normal([2, 1], 1, (n, 2)), truth=pd.Series({"b": 2, "a": 1})))


def test_a_labelled_matrix_goes_by_name():
    def matrix(variances):
        return pd.DataFrame(np.diag(variances), ["b", "a"], ["b", "a"])

    assert checks.covariance(named(0, 0), matrix([4, 1]))
    assert checks.covariance(named(0, 0), matrix([4, 1]).iloc[::-1])
    assert checks.covariance(named(0, 0), matrix([1, 4])).verdict == "fail"


@pytest.mark.parametrize("batched", [False, True])
def test_results_may_list_their_labels_in_any_order(batched):
    def subject(rng, *count):
        values = {"a": rng.random(*count), "b": 5 + rng.random(*count)}
        order = rng.permutation(["a", "b"]).tolist()
        return (pd.DataFrame(values) if count else pd.Series(values))[order]

    sample = (Study.batched(subject, block=8) if batched else Study(subject)).draw(200)
    assert (sample.estimate[:, sample.names.index("a")] < 1).all()


def by_year(rng, years=(2020, 2021)):
    return pd.Series(rng.normal([1, 2]), years)


def nested(rng):
    return {"b": by_year(rng)}


def covariances(rng):
    return pd.DataFrame(np.diag([1, 4]) + rng.normal(size=(2, 2)), ["a", "b"], ["a", "b"])


def ordered(labelled, order):
    return labelled.iloc[::order] if labelled.ndim == 1 else labelled.iloc[::order, ::order]


YEARS = pd.Series([1, 2], [2020, 2021])
MATRIX = pd.DataFrame(np.diag([1, 4]), ["a", "b"], ["a", "b"])
FEW = {"replicates": 300}
CLAIMS = {
    "numbers": lambda order: checks.bias(Study(by_year, truth=ordered(YEARS, order)), **FEW),
    "nested": lambda order: checks.bias(Study(nested, truth={"b": ordered(YEARS, order)}), **FEW),
    "a matrix": lambda order: checks.bias(Study(covariances, truth=ordered(MATRIX, order)), **FEW),
    "xarray": lambda order: checks.bias(Study(by_year, truth=ordered(YEARS, order).to_xarray()), **FEW),
    "between results": lambda order: checks.mean(
        Study(lambda rng: ordered(by_year(rng, (0, 1)), rng.choice([1, order]))), at_most=3, **FEW
    ),
    "two studies": lambda order: checks.distribution(
        Study(by_year, name="one"), Study(lambda rng: ordered(by_year(rng), order), name="other"), **FEW
    ),
    "close": lambda order: checks.close(YEARS, ordered(YEARS, order), 1e-6),
    "sizes": lambda order: checks.consistency(
        Study.from_results(
            pd.DataFrame(np.random.default_rng(0).normal(0, [4, 1], (4000, 2)), columns=[4, 64]).iloc[:, ::order],
            [4, 64],
            0,
        )
    ),
}


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_other_labels_must_be_in_one_order(claim):
    assert claim(1)
    with pytest.raises(UsageError, match="Put them in one order"):
        claim(-1)


def test_matrices_of_other_shapes_are_not_compared():
    first, second = (Study(lambda rng, shape=shape: rng.normal(size=shape)) for shape in [(2, 3), (3, 2)])
    with pytest.raises(UsageError, match="shape"):
        checks.distribution(first, second)
