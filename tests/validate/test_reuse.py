"""Each check draws its own replicates, unless the user says that the subject does not change."""

import collections
import types

import numpy as np
import pytest

from esseen import Experiment, RunSettings, Study, UsageError, checks
from esseen.studies import waiting
from esseen.studies.settings import Recorder

HOLDERS = {
    "a dict of functions": (lambda value: {0: lambda: value}, lambda entry: entry()),
    "a dict of arrays": (lambda value: {0: np.array([value])}, lambda entry: entry[0]),
    "a deque": (lambda value: collections.deque([value]), float),
    "a masked array": (lambda value: np.ma.array([value]), float),
    "a long list": (lambda value: [value] * 1000, float),
}


@pytest.mark.parametrize(("make", "read"), HOLDERS.values(), ids=HOLDERS)
def test_a_change_that_one_replicate_in_100_uses_is_judged(make, read):
    for seed in range(100):
        holder = make(0.0)

        def subject(rng, count, holder=holder):
            return np.where(rng.random(count) < 0.01, read(holder[0]), 0.0) + rng.random(count)

        study = Study.batched(subject, seed=seed)
        assert checks.always(study, lambda x: x < 1, tolerance=0.005)
        holder[0] = make(5.0)[0]
        assert checks.always(study, lambda x: x < 1, tolerance=0.005).verdict == "fail"


def test_a_draw_follows_a_change_too():
    state = types.SimpleNamespace(shift=0.0)
    study = Study(lambda rng, n: state.shift + rng.random(), sizes=[1, 2])
    before = study.draw(100, at=1).estimate
    state.shift = 5.0
    assert study.draw(100, at=1).estimate == pytest.approx(before + 5)
    study.draw(30, at=2)
    assert study.data["drawn"].values.tolist() == [100, 30]


def counted(calls):
    def subject(rng, count):
        calls.append(count)
        return rng.normal(size=count)

    return subject


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, False),
        ({"reuse": True}, True),
        ({"run": RunSettings(reuse=True)}, True),
        ({"run": RunSettings(reuse=True), "reuse": False}, False),
    ],
)
def test_checks_share_replicates_only_on_the_users_word_and_judge_alike(options, shares):
    calls = []
    study = Study.batched(counted(calls), truth=0, **options)
    first = checks.bias(study)
    calls.clear()
    assert checks.bias(study).sentence == first.sentence
    assert (sum(calls) < first.replicates / 4) == shares


def test_a_subject_that_changes_in_spite_of_that_word_gets_a_caution():
    state = types.SimpleNamespace(shift=0.0)
    study = Study(lambda rng: state.shift + rng.normal(), truth=0, reuse=True)
    assert not checks.bias(study, replicates=300).cautions
    state.shift = 5.0
    assert checks.bias(study, replicates=300).cautions


@pytest.mark.parametrize("reuse", [False, True])
def test_an_experiment_keeps_its_data_sets_only_on_the_users_word(reuse):
    state = types.SimpleNamespace(shift=0.0)
    methods = {"first": lambda rng, x: x, "second": lambda rng, x: x}
    experiment = Experiment(lambda rng: state.shift + rng.random(), methods, reuse=reuse)
    experiment.study("first").draw(50)
    state.shift = 5.0
    assert (experiment.study("second").draw(50).estimate < 1).all() == reuse


def test_reuse_must_be_true_or_false():
    with pytest.raises(UsageError, match="reuse must be True or False"):
        Study(lambda rng: rng.random(), reuse="no")


@pytest.mark.parametrize(("reuse", "told"), [(False, [False, True]), (True, [False, False])])
def test_a_long_wait_says_what_reuse_would_save(monkeypatch, reuse, told):
    notices = []
    monkeypatch.setattr(Recorder, "notify", lambda self, notice: notices.append(notice))
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 1e-9)
    monkeypatch.setattr(waiting, "LONG_SECONDS", 1e-9)
    run = RunSettings(recorder=type("Own", (Recorder,), {})())
    study = Study(lambda rng: rng.normal(), truth=0, reuse=reuse, run=run)
    for expected in told:
        notices.clear()
        checks.bias(study, replicates=2000)
        assert ("reuse=True" in notices[0]) == expected


def test_a_shared_study_follows_monkeypatch(project):
    project.write(
        "test_shared.py",
        """
        import sys
        SHIFT = 0.0

        @pytest.fixture(scope="module")
        def study():
            return Study(lambda rng: SHIFT + rng.standard_normal(), truth=0.0)

        def test_before(study):
            assert checks.bias(study)

        def test_patched(study, monkeypatch):
            monkeypatch.setattr(sys.modules[__name__], "SHIFT", 5.0)
            assert checks.bias(study, expect="fail")

        def test_after(study):
            assert checks.bias(study)
        """,
    )
    result = project.pytest()
    assert result.returncode == 0, result.stdout
