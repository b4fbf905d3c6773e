"""Matrices, named components, texts and a truth for each replicate; `always`, and `strict`."""

import collections
import json
import random
import re
import sys
import types

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from esseen import Study, UsageError, checks
from esseen.studies.values.flattening import Form

Fit = collections.namedtuple("Fit", "mu sigma")
NAMED = {
    "mapping": lambda mu, sigma: {"sigma": sigma, "mu": mu},
    "in estimate": lambda mu, sigma: {"estimate": {"mu": mu, "sigma": sigma}, "se": {"sigma": 1.0, "mu": 1.0}},
    "named tuple": Fit,
    "Series": lambda mu, sigma: pd.Series({"mu": mu, "sigma": sigma}),
}


@pytest.mark.parametrize("pack", NAMED.values(), ids=NAMED)
def test_a_failure_names_the_component(pack):
    study = Study(lambda rng: pack(rng.normal(), rng.normal(3)), truth={"sigma": 2, "mu": 0})
    findings = [
        checks.bias(study, tolerance=0.3, first_look=1024),
        checks.distribution(study, {"mu": stats.norm(), "sigma": stats.norm(2)}),
        checks.distribution(study, Study(lambda rng: {"sigma": rng.normal(2), "mu": rng.normal()}, name="right")),
    ]
    for finding in findings:
        assert finding.verdict == "fail"
        assert "sigma" in finding.sentence
        assert not re.search(r"\bmu\b|component \d", finding.sentence)
    assert study.data["name"].values.tolist() == study.draw(1).names
    assert set(study.draw(1).names) == {"mu", "sigma"}


def test_a_matrix_keeps_its_shape():
    mean = np.arange(6.0).reshape(2, 3)
    study = Study.batched(lambda rng, count: rng.normal(mean, size=(count, 2, 3)), truth=mean)
    assert checks.bias(study, tolerance=0.1)
    assert study.replay(700).tolist() == study.draw(701).estimate[700].reshape(2, 3).tolist()
    assert checks.always(study, lambda x: x[:, 1, 2] > x[:, 0, 0] - 6, tolerance=0.01)
    assert "entry [1, 2]" in checks.variance(study, [[1, 1, 1], [1, 1, 2]]).sentence


def test_named_arrays_work_at_each_size_and_in_finished_results():
    def draw(rng, count, sizes):
        return {"beta": rng.normal(size=(count, 2, 3)) / np.sqrt(sizes)[:, None], "noise": {"sd": np.ones((count, 2))}}

    study = Study.batched(draw, [4, 16], truth=lambda n: {"beta": 0, "noise": {"sd": 1}})
    assert study.draw(2).names == ["beta[0]", "beta[1]", "beta[2]", "noise.sd"]
    assert study.draw(2).truth.tolist() == [0, 0, 0, 1]
    assert Study.from_results([{"b": 1, "a": [2, 3]}, {"a": [5, 6], "b": 4}]).draw(1).estimate.tolist() == [
        [1, 2, 3],
        [4, 5, 6],
    ]


def test_components_keep_their_first_order_and_are_matched_by_name():
    def subject(rng):
        return dict([("mu", rng.normal(2)), ("alpha", rng.normal())][:: rng.choice([1, -1])])

    study = Study(subject, truth={"alpha": 0, "mu": 2})
    finding = checks.bias(study, tolerance=0.3, first_look=1024)
    assert finding
    assert not finding.cautions
    first, second = (
        Study.batched(lambda rng, n, names=names: pd.DataFrame(rng.normal([0, 1], size=(n, 2)), columns=list(names)))
        for names in ("ab", "ba")
    )
    assert checks.distribution(first, second, expect="fail")


def test_each_part_has_its_own_type():
    def draw(rng, count):
        return {"coin": rng.choice(["H", "T"], count), "x": np.float32(rng.random(count)).clip(max=np.float32(0.1))}

    study = Study.batched(draw)
    assert checks.always(study, lambda draws: draws["x"] <= 0.1, tolerance=0.01)
    finding = checks.distribution(study, {"coin": {"H": 0.5, "T": 0.5}, "x": stats.uniform()})
    assert finding.headline.endswith("in x")
    assert set(study.data["text"].values[:, 0]) == {"H", "T"}


def test_a_form_survives_being_saved():
    form = Form()
    form.read({"word": "hé", "x": np.ones((2, 2), np.float32)})
    assert Form.from_json(json.loads(json.dumps(vars(form)))) == form


def test_the_truth_may_differ_by_replicate():
    def study(offset):
        def draw(rng, count):
            truth = rng.normal(50, 100, count)
            return {"estimate": rng.normal(truth + offset), "se": np.ones(count), "truth": truth}

        return Study.batched(draw)

    for check in (checks.bias, checks.coverage, checks.normality):
        assert check(study(0))
        assert check(study(0.7), expect="fail")


def test_always_shows_the_first_violation_and_a_pass_bounds_their_rate():
    study = Study.batched(lambda rng, count: {"x": rng.normal(size=count), "coin": rng.choice(["H", "T"], count)})
    finding = checks.always(study, lambda draws: (draws["coin"] == "H") | (draws["coin"] == "T"), tolerance=0.001)
    assert finding
    assert 0.999**finding.replicates < 1e-6
    normals = Study(lambda rng: rng.normal())
    finding = checks.always(normals, lambda x: x < 3)
    assert finding.headline == "Refuted that every replicate meets the condition"
    assert int(re.search(r"number ([\d,]+),", finding.sentence)[1]) == np.argmax(normals.draw(10**4).estimate >= 3)


def z_tests(shift=0.0, scale=1.0):
    def draw(rng, count):
        z = rng.normal(shift, scale, count)
        return {"estimate": z, "se": np.ones(count), "pvalue": special.ndtr(z)}

    return Study.batched(draw, truth=0.0)


@pytest.mark.parametrize(
    "check",
    [
        lambda study, **options: checks.bias(study, tolerance=0.3, **options),
        lambda study, **options: checks.variance(study, 1, tolerance=0.3, **options),
        lambda study, **options: checks.covariance(study, 1, tolerance=0.3, **options),
        lambda study, **options: checks.quantile(study, 0.5, 0, tolerance=0.1, **options),
        lambda study, **options: checks.coverage(study, tolerance=0.8, **options),
        lambda study, **options: checks.rejection_rate(study, tolerance=0.8, **options),
    ],
)
def test_strict_refutes_a_difference_within_the_tolerance(check):
    off, options = z_tests(-0.05, 1.04), {"first_look": 2**17}
    assert check(off, **options)
    assert check(off, strict=True, expect="fail", **options)
    assert check(z_tests(), strict=True, **options)


def test_uniformity_sees_an_excess_of_small_pvalues_and_no_lack():
    def pvalues(change):
        return Study.batched(lambda rng, count: {"pvalue": change(rng.random(count))})

    assert checks.uniformity(pvalues(lambda u: np.maximum(u, 0.002)))
    assert checks.uniformity(pvalues(lambda u: np.maximum(u, 0.002)), strict=True, expect="fail")
    for conservative in (False, True):
        finding = checks.uniformity(pvalues(lambda u: np.where(u < 0.002, u / 50, u)), conservative=conservative)
        assert finding.headline.startswith("Refuted that at most a share 1.25 t of the p-values are t or less")


@pytest.mark.parametrize("loaded_by_the_subject", [False, True])
def test_pytorchs_generator_is_seeded_and_restored(monkeypatch, loaded_by_the_subject):
    """A stand-in with the few names that esseen uses, since PyTorch is too large to install for a test."""
    state, torch = random.Random(), types.ModuleType("torch")
    torch.default_generator = types.SimpleNamespace(
        manual_seed=state.seed, get_state=state.getstate, set_state=state.setstate
    )
    torch.rand, torch.float64 = lambda *_, **__: np.float64(state.random()), None
    torch.Tensor = type("Tensor", (), {})

    def subject(rng):
        monkeypatch.setitem(sys.modules, "torch", torch)
        return state.random()

    if not loaded_by_the_subject:
        subject(None)
    first = Study(subject, name="x").draw(500).estimate
    before = state.getstate()
    assert first.tolist() == Study(subject, name="x").draw(500).estimate.tolist()
    assert len(set(first)) == 500
    assert state.getstate() == before


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Study(lambda rng: {"estimate": 1, "stderr": 1}).draw(2), "stderr"),
        (lambda: Study(lambda rng: {rng.choice(["a", "b"]): 1}).draw(99), "the same form every time"),
        (lambda: Study.batched(lambda rng, n: {"a": np.ones(n), "b": 1.0}).draw(2), "one row for each replicate"),
        (lambda: Study(lambda rng: {"a": 1, "b": 2}, truth={"a": 1}).draw(2).truth, "Use the same names"),
        (lambda: Study(lambda rng: {"estimate": 1, "truth": 1}, truth=1).draw(2), "Leave out the study's truth="),
        (lambda: checks.always(Study(lambda rng: rng.random(2)), lambda x: x > 0), r"all\(axis=1\)"),
        (lambda: checks.distribution(Study(lambda rng: rng.choice(["a", "b"])), stats.norm()), "as a mapping"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()
