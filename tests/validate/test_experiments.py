"""`Experiment`: shared data, cells as studies, and the performance object that it gives."""

import csv
import io
import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import esseen
from esseen import Experiment, Study, UsageError, checks
from esseen.performance.exhibits import tables_of
from esseen.studies.subjects import shared_data

LAWS = {"normal": np.random.Generator.normal, "Laplace": np.random.Generator.laplace}


def generate(rng, n, law, mu=0.0):
    return law(rng, mu, size=n)


def mean(rng, x):
    return {"estimate": x.mean(), "se": x.std(ddof=1) / math.sqrt(len(x))}


def median(rng, x):
    x.sort()
    return (x[(len(x) - 1) // 2] + x[len(x) // 2]) / 2


def location(methods=None, sizes=(10, 40), **options):
    methods = methods or {"mean": mean, "median": median}
    return Experiment(generate, methods, {"n": sizes, "law": LAWS}, **{"truth": 0.0, "name": "location"} | options)


def test_each_data_set_is_generated_once_and_no_method_changes_it_for_another():
    made = []

    def counted(rng, n):
        made.append(x := rng.normal(size=n))
        return {"x": x, "frame": pd.Series(x)}

    def vandal(rng, data):
        data["x"][:], data["frame"][:] = 9, 9
        return rng.normal()

    methods = {"vandal": vandal, "array": lambda rng, data: data["x"][0], "frame": lambda rng, data: data["frame"][0]}
    cells = Experiment(counted, methods, {"n": [3]}).performance(300).cells
    assert len(made) == 300
    assert cells[1].columns["estimate"].tolist() == cells[2].columns["estimate"].tolist() == [x[0] for x in made]


def test_no_number_depends_on_other_methods_levels_or_what_is_kept(monkeypatch):
    def noisy(rng, x):
        return x.mean() + rng.normal() + np.random.normal()

    def values(experiment, **levels):
        return experiment.study("noisy", law="normal", **levels).draw(200, at=None if levels else 40).estimate.tolist()

    alone = values(location({"noisy": noisy}, [40]), n=40)
    full = location({"mean": mean, "noisy": noisy}, [10, 40, 160])
    full.performance(100)
    assert values(full, n=40) == values(full) == alone
    monkeypatch.setattr(shared_data, "KEPT_BYTES", 1000)
    assert values(location({"median": median, "noisy": noisy}), n=40) == alone
    assert values(location({"noisy": noisy}, seed=1), n=40) != alone


def test_a_cell_is_an_ordinary_study():
    experiment = location()
    study = experiment.study("mean", n=10, law="normal")
    assert study is experiment.study("mean", law="normal", n=10)
    finding = checks.coverage(study, df=9)
    assert (bool(finding), finding.cautions) == (True, ())
    assert checks.coverage(study, expect="fail")
    assert study.replay(5)["estimate"] == study.draw(6).estimate[5]
    assert checks.rate(experiment.study("median", law="normal"), -0.5, tolerance=0.1, first_look=2048)


def test_a_generator_that_changes_or_reseeds_itself_is_seen():
    settings = {"mu": 0.0}
    experiment = Experiment(lambda rng: rng.normal(settings["mu"], size=5), {"a": mean, "b": mean}, truth=0)
    assert checks.bias(experiment.study("a"), replicates=500)
    settings["mu"] = 5.0
    assert not checks.bias(experiment.study("b"), replicates=500)
    assert not checks.bias(experiment.study("a"), replicates=500)
    stuck = Experiment(lambda rng: np.random.default_rng(0).normal(size=5), {"a": mean}, truth=0)
    assert "reseeds itself" in stuck.performance(50).cautions[0]


def test_failures_extras_time_and_named_estimates():
    def fragile(rng, x):
        return {"estimate": 1 / int(x[0] < 1) * x.mean(), "iterations": 3, "converged": x[1] > 0}

    def both(rng, x, n):
        return {"estimate": {"mu": x.mean(), "var": x.var() * n / (n - 1)}}

    data = Experiment(generate, {"fragile": fragile}, conditions=[{"n": 5, "law": 1}], truth=0, name="x")
    assert data.performance(20).data.value.sel(measure="failed").item() == 1
    performance = location({"fragile": fragile}).performance(2000)
    value = performance.data.value.sel({"method": "fragile", "n": 10, "law": "normal"})
    assert value.sel(measure="failed") == pytest.approx(special.ndtr(-1), abs=0.05)
    assert value.sel(measure="mean iterations") == 3
    assert value.sel(measure="seconds") > 0
    assert "ZeroDivisionError" in performance.cautions[0]
    named = location({"both": both}, truth=lambda law: {"mu": 0, "var": 1 if law is LAWS["normal"] else 2}).performance(
        2000
    )
    assert named.data.value.dims == ("measure", "method", "n", "law", "estimand")
    assert (abs(named.data.value / named.data.mcse).sel(measure="bias") < 6).all()


def test_the_cover_names_the_cell_of_each_claim(tmp_path):
    methods = {"mean": lambda rng, x: x.mean(), "median": lambda rng, x: np.median(x)}
    experiment = Experiment(lambda rng, n: rng.normal(size=n), methods=methods, factors={"n": [5]}, truth=0)
    findings = [checks.bias(experiment.study(name, n=5), replicates=1000) for name in methods]
    cover = esseen.report({"Claims": findings}, tmp_path).read_text(encoding="utf-8").partition("<main>")[0]
    assert all(f"[method={name}, n=5]" in cover for name in methods)


def test_assess_on_the_rows_of_an_experiment_gives_its_measures(tmp_path):
    performance = location({"mean": mean, "wide": lambda rng, x: {"estimate": x[0], "se": 2.0}}).performance(
        400, df=lambda n: n - 1
    )
    frames = [pd.DataFrame({**cell.group, **cell.columns, "rep": range(400)}) for cell in performance.cells]
    pd.concat(frames).to_csv(tmp_path / "long.csv", index=False)
    long = esseen.assess(
        tmp_path / "long.csv",
        estimate="estimate",
        se="se",
        truth=0,
        df="df",
        by=["n", "law", "method"],
        replicate="rep",
    )
    assert np.allclose(
        long.data.to_array(), performance.data.drop_sel(measure=["warned", "seconds"]).to_array(), equal_nan=True
    )
    assert "inconclusive" not in {finding.verdict for finding in long.findings}

    wide = pd.concat(frames).pivot(index=["n", "law", "rep"], columns="method", values=["estimate", "se"])
    wide.columns = ["mean", "wide", "se1", "se2"]
    wide.reset_index().assign(df=lambda f: f.n - 1).to_csv(tmp_path / "wide.csv", index=False)
    found = esseen.assess(
        tmp_path / "wide.csv", estimate=["mean", "wide"], se=["se1", "se2"], truth=0, df="df", by=["n", "law"]
    )
    assert np.allclose(found.data.to_array().sel(law=list(LAWS)), long.data.to_array(), equal_nan=True)


def test_labels_stay_text_in_every_form():
    label = r"=1+1 <b>|$\x_%"
    performance = Experiment(lambda rng, n: rng.normal(size=n), {label: mean}, {"n": [5, 9]}, truth=0).performance(50)
    assert list(csv.reader(io.StringIO(performance.to_csv())))[1][1] == f"'{label}"
    assert r"=1+1 \textless{}b\textgreater{}\textbar{}\$\textbackslash{}x\_\% &" in performance.to_latex()
    assert r"=1+1 \<b\>\|\$\\x\_%" in performance.to_markdown()
    assert "<b>" not in performance._repr_html_()
    assert len(repr(performance).splitlines()) == 4
    Experiment(lambda rng: rng.normal(size=4), {r"$\x$": mean}, truth=0).performance(9).plot("heat").savefig(
        io.BytesIO()
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["nested_loop", "zip", "lollipop", "heat", "power"])
def test_each_plot_is_a_figure(kind):
    figure = location().performance(50).plot(kind, law=["normal", "Laplace"])
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(("law", "verdict"), [("Laplace", "pass"), ("normal", "fail")])
def test_the_median_beats_the_mean_on_laplace_data_only(law, verdict):
    experiment = location()
    first, second = (experiment.study(method, n=40, law=law) for method in ("median", "mean"))
    finding = checks.better(first, than=second)
    assert (finding.verdict, finding.claim) == (verdict, "the RMSE is below that of mean")
    assert checks.better(first, than=second, margin=0.3)


def two_forms(rng, x):
    return x[:2] if len(x) > 10 else x[0]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: location().study("mode", n=10, law="normal"), "no method 'mode'"),
        (lambda: location().study("mean", n=11, law="normal"), r"no level 11. Its levels are \[10, 40\]"),
        (lambda: location().study("mean", m=10), "no factor 'm'"),
        (lambda: location().study("mean", n=10), "Give a level for law"),
        (lambda: location({"odd": two_forms}).performance(10**6), "the same form in every condition"),
        (lambda: location().performance(10**12), "too large for memory"),
        (lambda: location({"bare": np.ndarray.sum, "x": lambda x: 0}), "does not fit it"),
        (lambda: location({"f": lambda rng, x: {"estimate": 1, "why": "text"}}).performance(), "one number"),
        (lambda: location(truth=[1, 2]).performance(), "truth has shape"),
        (lambda: location(truth="mu"), "no factor 'mu'"),
        (lambda: Experiment(generate, {"m": mean}, {"n": range(999), "law": LAWS, "mu": range(999)}), "the limit is"),
        (lambda: Experiment(generate, {"m": mean}, {"n": [1], "law": [stats.norm()]}), "mapping from labels"),
        (lambda: Experiment(generate, {"m": mean}, {"n": [1], "law": LAWS, "nu": [1, 2]}), "argument 'nu'"),
        (lambda: location().solve("n", "mean", law="normal"), "power= or width="),
        (lambda: location().solve("n", "median", law="normal", power=0.8), "must return 'pvalue'"),
        (lambda: location(sizes=[2]).solve("n", "mean", law="normal", power=0.8), "not proved to reach"),
        (lambda: location().performance(9).plot("heat", "speed"), "has the measure 'speed'"),
        (lambda: checks.better(Study(np.random.Generator.random), than=1), "must be a Study"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(UsageError, match=message):
        act()


CELLS = """
from esseen import Experiment
import time
def mean(rng, x):
    time.sleep(0.0003)
    return {"estimate": x.mean() + 0.01 * rng.normal(), "se": 0.3, "steps": 2}
def test_cells():
    methods = {"a": mean, "b": lambda rng, x: x[0]}
    experiment = Experiment(lambda rng, n: rng.normal(size=n), methods, {"n": [9, 99]}, truth=0)
    experiment.performance(10)
    assert checks.better(experiment.study("a", n=9), than=experiment.study("b", n=9), replicates=2000)
    assert checks.bias(experiment.study("b", n=9), max_replicates=30000)
"""


def test_cells_are_the_same_in_other_processes_and_meet_their_baseline(project):
    project.write("test_cells.py", CELLS)
    done = project.esseen("run", "test_cells.py", "--replicates", "2000", "--pin", "pins.json")
    assert done.returncode == 0, done.stdout
    claims = project.summary()["claims"]
    assert len(project.summary()["baseline"]["added"]) == 2
    done = project.esseen("run", "test_cells.py", "--replicates", "2000", "--parallel", "--baseline", "pins.json")
    assert (done.returncode, "one process" in done.stdout) == (0, False), done.stdout
    assert [claim for claim in project.summary()["claims"] if claim["check"] != "baseline"] == claims


@pytest.mark.slow
def test_the_example_writes_its_table_and_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples/robust_errors.py"))
    assert "Certified that the coverage is nearer to 95% than that of classical" in capsys.readouterr().out
    assert (tmp_path / "robust_errors.tex").read_text().count(r"\\") == 37
    assert (tmp_path / "robust_errors.png").exists()


def standard(methods, factors=None):
    return Experiment(lambda rng, n: rng.normal(size=n), methods, factors or {"n": [9]}, truth=0.0)


@pytest.mark.parametrize(("u", "v", "verdict"), [(4, 2, "fail"), (2, 4, "pass")])
def test_estimands_are_compared_by_name(u, v, verdict):
    experiment = standard(
        {
            "a": lambda rng, x: {"u": x[0], "v": 3 * x[0]},
            "b": lambda rng, x: {"v": v * x[0], "u": u * x[0]},
            "c": lambda rng, x: {"p": 9 * x[0], "q": 9 * x[0]},
        }
    )
    assert checks.better(experiment.study("a"), experiment.study("b"), expect=verdict).verdict == verdict
    with pytest.raises(UsageError, match="name the same components"):
        checks.better(experiment.study("a"), experiment.study("c"))


def test_a_failure_names_its_culprit_and_its_message():
    assert "generate raised TypeError" in standard({"a": mean}, {"n": [5.0]}).performance(9).cautions[0]
    [caution] = standard({"a": lambda rng, x: x.meen()}).performance(9).cautions
    assert "the method raised AttributeError" in caution
    assert "meen" in caution


@pytest.mark.parametrize(
    "method", [lambda rng, x: {"estimate": x[0], "SE": 1.0}, lambda rng, x: stats.ttest_1samp(x, 0)]
)
def test_a_field_that_would_be_misread_is_refused(method):
    with pytest.raises(UsageError, match="Return a dict with the key"):
        standard({"a": method}).performance(9)


@pytest.mark.parametrize("ends", [("ci_lower", "ci_upper"), ("conf.low", "conf.high"), ("LCL", "UCL")])
def test_limits_under_other_names_are_not_passed_over_for_the_se(ends):
    def cell(**more):
        experiment = location({"a": lambda rng, x: mean(rng, x) | dict.fromkeys(ends, 0.0) | more})
        return experiment.study("a", n=40, law="normal")

    with pytest.raises(UsageError, match=f"'{ends[0]}' and '{ends[1]}', .* keys 'lower' and 'upper'"):
        checks.coverage(cell())
    assert cell(lower=-1.0, upper=1.0).draw(2)[ends[0]].tolist() == [0, 0]


def test_chosen_measures_never_hide_failures():
    performance = location({"a": lambda rng, x: x.mean() / int(x[0] > 0), "b": lambda rng, x: x.meen()}).performance(50)
    assert performance.grid(["bias"])[0][-2:] == ["bias", "failed"]
    assert "Failed replicates are left out" in performance.plot("heat").get_supxlabel()
    assert "failed" not in location().performance(50).to_latex(measures=["bias"])
    with pytest.raises(UsageError, match=r"No cell has the measure 'cover'.*meen"):
        performance.to_markdown(measures=["cover"])


def test_a_report_holds_no_text_of_an_exception(tmp_path):
    def leaky(rng, x):
        raise ValueError("hunter2")

    performance = standard({"a": leaky}).performance(9)
    page = esseen.report(performance, tmp_path).read_text(encoding="utf-8")
    assert "hunter2" in repr(performance)
    assert "the method raised ValueError" in page
    assert [file.name for file in tmp_path.iterdir() if b"hunter2" in file.read_bytes()] == []


def test_a_report_shows_each_measure_once():
    performance = location({"a": lambda rng, x: x.mean() / int(x[0] > 0)}).performance(50)
    columns = [name for table in tables_of(performance) for name in table.get("columns", [])]
    assert sorted(name for name in columns if name in performance.measures) == sorted(performance.measures)


@pytest.mark.parametrize(
    ("own", "other", "rival"),
    [
        ({"n": 40}, {"n": 40}, "mean"),
        ({"n": 40}, {"n": 10}, "mean (n=10)"),
        ({}, {"n": 10}, "mean (n=10) at size 40"),
        ({"n": 10}, {}, "mean (at size 40)"),
    ],
)
def test_a_comparison_across_conditions_says_so(own, other, rival):
    first, second = location().study("median", law="normal", **own), location().study("mean", law="normal", **other)
    assert checks.better(first, than=second, max_replicates=100).claim == f"the RMSE is below that of {rival}"
