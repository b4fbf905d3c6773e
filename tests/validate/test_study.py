import functools
import hashlib
import pickle
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from esseen import Study, UsageError, checks


def mean(rng, n):
    return rng.standard_normal(n).mean()


def means(rng, count, sizes):
    return rng.standard_normal((count, len(sizes))) / np.sqrt(sizes)


def with_globals(rng):
    return [np.random.random(), random.random(), rng.random()]


def test_the_streams_of_format_1_never_change():
    """Stored evidence names a seed, so these numbers are part of the format. They follow from the documented recipe."""
    key = int.from_bytes(hashlib.blake2b(b'[7, "a", 10.0]', digest_size=16).digest(), "little")
    words = np.random.Philox(key=key).random_raw(12)[8:]

    class Given(np.random.bit_generator.ISeedSequence):
        def generate_state(self, n_words, dtype=np.uint32):
            return words

    expected = np.random.Generator(np.random.PCG64DXSM(Given())).random()
    assert Study(lambda rng, n: rng.random(), [10], name="a", seed=7).draw(3).estimate[2] == expected


@given(st.lists(st.integers(1, 1500), min_size=1, max_size=4), st.sampled_from(["plain", "batched", "globals"]))
def test_replicates_do_not_depend_on_how_they_are_asked_for(requests, kind):
    def make():
        if kind == "globals":
            return Study(with_globals, name="a")
        return Study(mean, [2, 3], name="a") if kind == "plain" else Study.batched(means, [2, 3], name="a")

    piecewise = make()
    for count in requests:
        piecewise.draw(count, at=None if kind == "globals" else 2)
        piecewise.draw(count // 2 + 1)
    np.testing.assert_array_equal(piecewise.draw(800).estimate, make().draw(800).estimate)


def test_seed_name_and_size_each_change_the_stream():
    def first(name="a", seed=1, at=5):
        return Study(lambda rng, n: rng.random(), [5, 6], name=name, seed=seed).draw(50, at).estimate

    assert len(np.unique([first(), first(name="b"), first(seed=2), first(at=6)])) == 200


def test_a_plain_subject_is_drawn_only_at_the_sizes_needed_and_with_reuse_only_once():
    calls = []

    def subject(rng, n):
        calls.append(n)
        return rng.standard_normal()

    study = Study(subject, [10, 20], 0.0, reuse=True)
    findings = checks.bias(study, tolerance=0.5, at=10), checks.mean(study, at_most=1, at=10)
    assert all(findings)
    assert set(calls) == {10}
    assert 1 < len(calls) / max(finding.replicates for finding in findings) < 1.01  # A few are replayed.


def test_a_batched_subject_always_gets_whole_blocks_and_all_sizes():
    calls = set()

    def subject(rng, count, sizes):
        calls.add((count, tuple(sizes)))
        return np.tile(sizes, (count, 1)) + rng.random((count, 1))

    assert (Study.batched(subject, [30, 10], block=100).draw(250, at=10).estimate // 1 == 10).all()
    assert calls == {(100, (30, 10))}


def test_global_generators_are_seeded_for_each_replicate_and_then_restored():
    np.random.seed(1)
    random.seed(1)
    study = Study(with_globals)
    values = study.draw(100).estimate
    assert len(np.unique(values)) == 300
    assert study.replay(57) == values[57].tolist()
    assert (np.random.random(), random.random()) == (np.random.RandomState(1).random(), random.Random(1).random())


def test_a_subject_that_seldom_uses_a_global_generator_still_replays():
    study = Study(lambda rng: np.random.random() if rng.random() < 0.01 else 2.0)
    values = study.draw(3000).estimate
    rare = np.flatnonzero(values < 2)
    assert [study.replay(index) for index in rare] == values[rare].tolist()


def test_the_generator_can_be_kept_pickled_and_spawned():
    def subject(rng):
        return [
            rng.spawn(1)[0].random(),
            pickle.loads(pickle.dumps(rng)).random(),
            qmc.Sobol(1, rng=rng).random()[0, 0],
        ]

    study = Study(subject)
    assert study.replay(5) == study.draw(20).estimate[5].tolist()
    assert len(np.unique(study.draw(20).estimate)) == 60


def test_a_reused_buffer_is_copied():
    buffer = np.empty(2)
    assert len(np.unique(Study(lambda rng: rng.random(out=buffer)).draw(10).estimate)) == 20


def test_data_is_a_dataset_of_what_was_drawn():
    study = Study(lambda rng, n: {"estimate": rng.random(3), "se": np.ones(3)}, [10, 20, 30])
    study.draw(5, at=10)
    values = study.draw(8, at=20).estimate
    assert dict(study.data.sizes) == {"size": 3, "replicate": 8, "component": 3}
    assert study.data["drawn"].values.tolist() == [5, 8, 0]
    assert not study.data["broken"].any()
    np.testing.assert_array_equal(study.data["estimate"].sel(size=20), values)


@pytest.mark.parametrize("truth", [lambda n: 1 / n, {2: 0.5, 4: 0.25}])
def test_truth_may_vary_with_the_size(truth):
    study = Study.batched(lambda rng, count, sizes: 1 / sizes + means(rng, count, sizes), [2, 4], truth)
    assert checks.bias(study, at=2)
    assert checks.bias(study, at=4)


def test_finished_results_get_one_look_at_all_rows_in_any_order():
    values = np.round(np.random.default_rng(0).standard_normal(30_000), 1)
    for results in (
        values,
        np.sort(values),
        values.tolist(),
        [{"estimate": v} for v in values],
        pd.Series(values),
        pd.DataFrame({"estimate": values}),
    ):
        finding = checks.bias(Study.from_results(results, truth=0))
        assert (finding.verdict, finding.replicates) == ("pass", 30_000)
    assert checks.bias(Study.from_results(values[:500], truth=0)).verdict == "inconclusive"


def test_outside_pytest_the_name_is_the_subjects(monkeypatch):
    monkeypatch.setattr("esseen.studies.settings._supplier", None)
    assert Study(functools.partial(mean, n=3)).name == "mean"
    study = Study(mean, [4], 0)
    assert [checks.mean(study, at_most=5).id for _ in range(2)] == ["mean/mean/1", "mean/mean/2"]


@pytest.mark.filterwarnings("default")
def test_a_warning_is_counted_and_shown_once():
    def subject(rng):
        if (value := rng.random()) < 0.25:
            warnings.warn(f"slow convergence at {value}", RuntimeWarning, stacklevel=1)
        return value

    study = Study(subject)
    study.draw(5000)
    finding = checks.mean(study, at_most=0.9)
    warned = (study.draw(finding.replicates).estimate < 0.25).sum()
    assert finding
    assert len(finding.notes) == 1
    assert finding.notes[0].startswith(f"{warned:,} of the subject's calls warned: RuntimeWarning (test_study.py:")
    assert ("slow convergence" in repr(finding), "slow convergence" in str(finding.to_json())) == (True, False)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Study(mean), r"calls subject\(rng\), but the subject takes \(rng, n\).*give sizes="),
        (lambda: Study(with_globals, [1]), "leave out sizes="),
        (lambda: Study.batched(mean, [1]), r"subject\(rng, count, sizes\)"),
        (lambda: Study([1.0, 2.0]), "from_results"),
        (lambda: Study(mean, 100), "list of numbers"),
        (lambda: Study(mean, [1, 1]), "none twice"),
        (lambda: Study(mean, [0]), "above 0"),
        (lambda: Study(mean, [1], truth="zero"), "truth must hold finite numbers"),
        (lambda: Study(mean, [1], size=3), "no option 'size'"),
        (lambda: Study(mean, [1], seed=-1), "seed must be"),
        (lambda: Study(lambda rng: None).draw(2), "`return` missing"),
        (lambda: checks.variance(Study(lambda rng: "1.0"), 1), "needs numbers"),
        (lambda: Study(lambda rng: 2**60 + 1).draw(2), "lose its low bits"),
        (lambda: Study(lambda rng: {"pvalue": True}).draw(2), "p-value itself"),
        (lambda: Study(means, [1]), "Use Study.batched"),
        (lambda: Study(lambda rng: 1j).draw(2), "must return a number"),
        (lambda: Study(lambda rng: np.eye(2 + rng.integers(2))).draw(99), "the same form every time"),
        (lambda: Study(lambda rng: {"estimate": 1, "stderr": 1}).draw(2), "stderr"),
        (lambda: Study(lambda rng: {"estimate": [1, 2], "se": 1}).draw(2), "same shape"),
        (lambda: Study(lambda rng: np.ones(rng.integers(1, 5))).draw(99), "same form every time"),
        (lambda: Study.batched(lambda rng, c, s: np.ones((2, c)), [1, 2]).draw(2), r"\(2, 512\).*\(512, 2\)"),
        (lambda: Study.batched(lambda rng, count: 1.0).draw(2), r"need shape \(512,\)"),
        (lambda: Study.from_results([]), "shape"),
        (lambda: Study(mean, [1]).draw(2, at=3), "not among"),
        (lambda: checks.bias(Study(mean, [1])), "Give truth= to the study"),
        (lambda: checks.bias(Study(mean, [1, 2], [0, 0])), "function of the size"),
        (lambda: checks.bias(mean), "takes a Study first"),
        (lambda: checks.rate(Study(mean, [1], 0), -0.5), "needs at least 2"),
        (lambda: checks.berry_esseen(Study(mean, [1, 2], 0), 1), "needs at least 3"),
        (lambda: checks.bias(Study(mean, [1], 0), expect="failure"), "expect must be one of"),
        (lambda: checks.bias(Study(mean, [1], 0), tol=1), "no option 'tol'"),
        (lambda: checks.bias(Study(mean, [1], 0), tolerance=-1), "above 0"),
        (lambda: checks.bias(Study(mean, [1], 0), alpha=5), "below 1"),
        (lambda: checks.mean(Study(mean, [1])), "at_least=, at_most= or both"),
        (lambda: checks.probability(Study(mean, [1]), at_most=0.5), "True or False"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()
