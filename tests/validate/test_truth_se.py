"""A truth that was itself simulated, and a truth for each scenario."""

import numpy as np
import pandas as pd
import pytest

import esseen
from esseen import Experiment, Study, UsageError, checks


def normal(rng, count):
    return {"estimate": rng.normal(1, 1, count), "se": np.ones(count)}


def test_an_error_of_the_truth_refutes_nothing(seed):
    assert checks.bias(Study.batched(normal, truth=1.03, seed=seed), strict=True, tolerance=0.035).verdict == "fail"
    finding = checks.bias(Study.batched(normal, truth=1.03, truth_se=0.01, seed=seed), strict=True, tolerance=0.15)
    assert finding
    assert "standard error of 0.01 in the truth" in finding.claim
    assert checks.bias(Study.batched(normal, truth=1.2, truth_se=0.01, seed=seed)).verdict == "fail"


def test_it_enters_counting_checks_too(seed):
    assert checks.coverage(Study.batched(normal, truth=1.6, seed=seed)).verdict == "fail"
    finding = checks.coverage(Study.batched(normal, truth=1.6, truth_se=0.2, seed=seed))
    assert (finding.verdict, finding.cause) == ("inconclusive", "undecidable")


@pytest.mark.parametrize("se", [0.1, 0.3, 1, 30])
def test_the_real_truth_may_lie_between_those_tried(se, seed):
    study = Study.batched(normal, truth=1 + 1.04 * se, truth_se=se, seed=seed, reuse=True)
    assert checks.normality(study, 1, max_replicates=2**16).verdict != "fail"
    assert checks.coverage(study, max_replicates=2**16).verdict != "fail"
    methods = {"good": lambda rng, x: x[0], "bad": lambda rng, x: 3 * x[1]}
    good, bad = map(
        Experiment(lambda rng: rng.normal(size=2), methods, truth=se, truth_se=se, seed=seed).study, methods
    )
    assert checks.better(bad, good, "medae", margin=0.05, max_replicates=2048).verdict != "pass"


def test_a_bias_can_be_judged_against_a_truth_that_is_rougher_than_the_estimates(seed):
    assert checks.bias(Study.batched(normal, truth=11, truth_se=10, seed=seed), tolerance=100, absolute=True)


def test_a_truth_too_rough_for_the_tolerance_says_so_at_once(seed):
    finding = checks.bias(Study.batched(normal, truth=1, truth_se=0.1, seed=seed))
    assert finding.replicates < 20_000
    assert finding.needed is None
    assert "too uncertain" in " ".join(finding.notes)


def test_checks_that_need_no_truth_do_not_speak_of_it(seed):
    assert "truth" not in checks.variance(Study.batched(normal, truth=1, truth_se=9, seed=seed), 1).claim


def test_it_adds_to_monte_carlo_errors():
    def errors(truth_se):
        experiment = Experiment(
            lambda rng, s: rng.normal(), {"m": lambda rng, x: x}, {"s": [0.04]}, truth=0, truth_se=truth_se, name="e"
        )
        return experiment.performance(1000).data.mcse.squeeze()

    exact, rough = errors(None), errors("s")
    assert rough.sel(measure="bias") == pytest.approx(np.hypot(exact.sel(measure="bias"), 0.04))
    assert rough.sel(measure="empse") == pytest.approx(exact.sel(measure="empse"))


def test_bad_input():
    with pytest.raises(UsageError, match="Give truth= too"):
        Study.batched(normal, truth_se=1)
    with pytest.raises(UsageError, match="0 or more"):
        checks.bias(Study.batched(normal, truth=1, truth_se=-1))
    with pytest.raises(UsageError, match="same truth"):
        checks.rate(Study(lambda rng, n: rng.normal(), [1, 4, 16], lambda n: 1 / n, truth_se=0.01), -0.5)


@pytest.fixture
def table(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"case": np.repeat(["a=1", "b"], 3000), "b": rng.normal(np.repeat([0.5, 2], 3000))})


@pytest.mark.parametrize("truth", [{"a=1": 0.5, "b": 2}, lambda case: 2 if case == "b" else 0.5])
def test_assess_takes_a_truth_for_each_scenario(table, truth):
    found = esseen.assess(table, estimate="b", truth=truth, truth_se=0.03, by="case")
    means = table.groupby("case").b.mean()
    assert [cell.measures["bias"][0] for cell in found.cells] == pytest.approx([means["a=1"] - 0.5, means["b"] - 2])
    assert all(cell.measures["bias"][1] > 0.03 for cell in found.cells)
    assert all("0.03 in the truth" in finding.claim for finding in found.findings)


def test_the_command_takes_them_too(table, tmp_path, command):
    table.to_csv(tmp_path / "t.csv", index=False)
    arguments = ["assess", tmp_path / "t.csv", "--estimate=b", "--by=case", "--truth=a=1=0,5"]
    measures = command(*arguments, "--truth=b=2")["measures"]
    assert [abs(each["value"]) < 0.11 for each in measures if each["measure"] == "bias"] == [True, True]
    assert "no value for 'case=b'" in command(*arguments, "--truth=c=2")
    assert "takes one value" in command(*arguments, "--truth=2")
