"""Failures, warnings, further measures and estimands: one rule for `Experiment` and `assess`."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import esseen
from esseen import Experiment, Study, UsageError, checks


def draw(rng):
    return rng.normal(1, 1, 3)


def first(rng, x):
    return {"estimate": x[0], "se": 1.0}


def picky(rng, x):
    if x[1] > 2:
        warnings.warn("did not converge", stacklevel=1)
    return {"estimate": x[1], "se": np.nan if x[1] > 1.2 else 1.0}


def experiment(seed=0, **methods):
    return Experiment(draw, methods, truth=1, seed=seed)


def value(performance, measure, **levels):
    return performance.data.sel({"measure": measure, **levels}).to_array().to_numpy()


def test_warnings_are_counted_and_never_hidden(seed):
    found = experiment(seed, first=first, picky=picky).performance(2000)
    rows = found.replicates().query("method == 'picky'")
    assert rows.warned.equals(rows.estimate > 2)
    assert value(found, "warned", method="picky")[0] == rows.warned.mean()
    assert "warned" in found.to_latex(measures=["bias"])
    assert "did not converge" in repr(found)
    assert "converge" not in " ".join(found.stored_cautions)
    assert "warned" not in repr(experiment(first=first).performance(100))


def test_a_measure_uses_the_rows_that_have_its_fields(seed):
    found = experiment(seed, first=first, picky=picky).performance(2000)
    rows = found.replicates()
    assert value(found, "bias", method="picky")[0] == pytest.approx(rows.estimate[2000:].mean() - 1)
    assessed = esseen.assess(
        rows, estimate="estimate", se="se", warned="warned", truth=1, by="method", replicate="replicate"
    )
    for ours, theirs in [(found, assessed), (found.common(), assessed.common())]:
        assert np.allclose(ours.data.drop_sel(measure="seconds").to_array(), theirs.data.to_array(), equal_nan=True)


def test_relerror_compares_the_same_rows(seed):
    estimates = np.random.default_rng(seed).normal(size=20_000)
    table = pd.DataFrame({"b": np.r_[estimates, np.full(200, 15)], "se": np.r_[np.ones(20_000), np.full(200, np.nan)]})
    relerror = esseen.assess(table, estimate="b", se="se", truth=0).cells[0].measures["relerror"][0]
    assert relerror == pytest.approx(100 * (1 / estimates.std(ddof=1) - 1))


def test_common_data_sets(seed):
    def unsure(rng, x):
        if x[2] > 1:
            warnings.warn("unsure", stacklevel=1)
        return x[1]

    found = experiment(seed, unsure=unsure, picky=picky).performance(1000)
    rows = found.replicates()
    kept = ~rows.failed[1000:].to_numpy()
    common = found.with_measures({"top": lambda rows: rows["estimate"].max()}).common()
    assert value(common, "bias", method="unsure")[0] == pytest.approx(rows.estimate[:1000][kept].mean() - 1)
    assert value(common, "top", method="unsure")[0] <= 1.2
    assert value(common, "failed", method="picky")[0] == pytest.approx(1 - kept.mean())
    assert "used" in common.to_markdown(measures=["bias"])
    assert value(found.common(without_warnings=True), "used", method="picky")[0] == (kept & ~rows.warned[:1000]).mean()
    with pytest.raises(UsageError, match="replicate="):
        esseen.assess(rows, estimate="estimate", truth=1, by="method", common=True)


def test_own_measures_and_the_median_absolute_error(seed):
    count = 4000
    found = experiment(seed, picky=picky, bare=lambda rng, x: x[0]).performance(count)
    found = found.with_measures(
        {
            "mae": lambda rows: abs(rows["error"]),
            "q90": lambda rows: np.quantile(rows["error"], 0.9),
            "top": lambda rows, method: (rows["estimate"] / rows["se"]).max() * (method == "picky"),
        }
    )
    theory = {
        "mae": (math.sqrt(2 / math.pi), math.sqrt((1 - 2 / math.pi) / count)),
        "q90": (stats.norm.ppf(0.9), 0.3 / stats.norm.pdf(stats.norm.ppf(0.9)) / math.sqrt(count)),
        "medae": (stats.norm.ppf(0.75), 0.25 / stats.norm.pdf(stats.norm.ppf(0.75)) / math.sqrt(count)),
    }
    for name, (expected, error) in theory.items():
        assert abs(value(found, name, method="picky")[0] - expected) < 5.5 * error
        assert 0.3 < value(found, name, method="picky")[1] / error < 2.2
    assert 1.1 < value(found, "top", method="picky")[0] <= 1.2
    assert np.isnan(value(found, "top", method="bare")[0])
    assert "q90" in repr(found)


@pytest.mark.parametrize(
    ("measures", "words"),
    [
        ({"bias": lambda rows: rows["error"]}, "built-in"),
        ({"a": lambda rows: rows["eror"]}, "They have estimate"),
        ({"a": lambda rows: rows["error"][:2]}, "one for each row"),
        ({"a": lambda rows: 1.0}, "reads no column"),
        ([len], "must map names"),
    ],
)
def test_bad_measures_are_explained(measures, words):
    with pytest.raises(UsageError, match=words):
        experiment(first=first).performance(50).with_measures(measures)


@pytest.mark.parametrize("measure", ["medae", "pitman"])
def test_better_needs_no_moments(measure, seed):
    methods = {"near": lambda rng, x: x[0], "far": lambda rng, x: 1.6 * x[1], "same": lambda rng, x: x[0]}
    cauchy = Experiment(lambda rng: rng.standard_cauchy(2), methods, truth=0, seed=seed)
    near, far, same = map(cauchy.study, methods)
    finding = checks.better(near, far, measure)
    assert finding
    assert not finding.alpha_asymptotic
    assert checks.better(far, near, measure).verdict == "fail"
    assert checks.better(near, same, measure).cause == "undecidable"


def test_pitman_needs_pairs():
    first, second = (Study.from_results(np.arange(100.0) * scale, truth=0) for scale in (1, 2))
    with pytest.raises(UsageError, match="paired=True"):
        checks.better(first, second, "pitman")
    assert "equally close in 1.0%" in checks.better(first, second, "pitman", paired=True).notes[0]


def test_estimands_may_differ_by_method_and_by_field(seed):
    def both(rng, x):
        return {"estimate": {"a": x[0], "b": np.nan if x[2] > 2 else 2 * x[1]}, "se": {"a": 1.0}}

    methods = {
        "both": both,
        "other": lambda rng, x: {"c": x[2] + 2, "a": x[:2].mean()},
        "one": lambda rng, x: {"b": x[1]},
    }
    study = Experiment(draw, methods, truth={"a": 1, "b": 2, "c": 3}, seed=seed)
    found = study.performance(2000)
    assert value(found, "failed", method="both", estimand="a")[0] == 0
    assert 0.1 < value(found, "failed", method="both", estimand="b")[0] < 0.22
    assert np.isnan(value(found, "cover", method="both", estimand="b")[0])
    assert value(found, "bias", method="one", estimand="b")[0] < -0.8
    assert checks.coverage(study.study("both", estimand="a"), at_least=0.9)
    assert checks.bias(study.study("both", estimand="b")).broken
    assert checks.better(study.study("other", estimand="a"), study.study("both", estimand="a"), "medae")
    with pytest.raises(UsageError, match="It estimates c, a"):
        checks.bias(study.study("other", estimand="b"))


def test_a_method_may_give_its_own_degrees_of_freedom(seed):
    def student(rng, x):
        return {"estimate": x.mean(), "se": x.std(ddof=1) / math.sqrt(3), "df": 2}

    assert checks.coverage(experiment(seed, t=student).study("t"), at_least=0.9)


def test_names_may_come_in_series_and_may_be_those_of_columns():
    def method(rng, x):
        return {"estimate": pd.Series(x[:2], ["a", "b"]), "se": {"a": 1.0}, "replicate": 77}

    found = Experiment(lambda rng, rows: draw(rng), {"m": method}, {"rows": [1, 2]}, truth=1).performance(20)
    rows = found.with_measures({"z": lambda rows: rows["error"]}).replicates()
    assert (rows.replicate.max(), rows["extra replicate"].min()) == (19, 77)
    assert rows.se.isna().equals(rows.estimand == "b")


def test_a_field_that_an_estimand_lacks_breaks_nothing(seed):
    study = Study(
        lambda rng: {"estimate": {"a": rng.normal(), "b": rng.normal()}, "se": {"a": 1.0}}, truth=0, seed=seed
    )
    assert checks.bias(study, tolerance=0.2, first_look=2048)
    with pytest.raises(UsageError, match="needs intervals"):
        checks.coverage(study)


def test_failures_that_no_count_can_overcome_end_the_claim(seed):
    def subject(rng, count):
        return {"estimate": np.where(rng.random(count) < 0.08, np.nan, rng.normal(size=count)), "se": np.ones(count)}

    study = Study.batched(subject, truth=0, failure_rate=0.2, seed=seed)
    finding = checks.coverage(study, at_least=0.93)
    assert (finding.cause, finding.needed) == ("undecidable", None)
    assert finding.replicates < 20_000
    assert "any number of replicates" in " ".join(finding.notes)
    assert checks.coverage(study, at_least=0.85)


def test_methods_side_by_side():
    methods = {"a&b": first, "c": lambda rng, x: x[0]}
    found = Experiment(lambda rng, n: draw(rng), methods, {"n": [1, 2]}, truth=1).performance(100)
    header, _, *rows = found.to_markdown(measures=["bias", "cover"], wide=True, mcse=False).splitlines()
    assert header == r"| n | bias, a\&b | bias, c | cover, a\&b | cover, c |"
    assert [row.count("|") for row in rows] == [6, 6]
    assert rows[0].endswith("| - |")
    latex = found.to_latex(measures=["bias", "cover"], wide=True)
    assert r" & \multicolumn{2}{c}{bias} & \multicolumn{2}{c}{cover} \\" in latex
    assert r"\cmidrule(lr){2-3} \cmidrule(lr){4-5}" in latex


def test_plots_of_the_estimates_count_what_they_leave_out():
    found = experiment(first=first, wild=lambda rng, x: 1e9 if x[0] > 2 else x[0]).performance(500)
    wild = (found.replicates().estimate > 1e8).sum()
    assert [text.get_text() for text in found.plot("box").axes[0].texts] == [f"+{wild}"]
    (axes,) = found.plot("scatter").axes
    assert axes.get_xlabel() == f"first ({wild} beyond the axes)"
    assert np.ptp(axes.collections[0].get_offsets(), axis=1).max() == 0
    with pytest.raises(UsageError, match="two or more methods"):
        found.plot("scatter", method="wild")
