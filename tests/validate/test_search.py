"""A study with `over=` is searched by every check, as one claim."""

import math
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from esseen import Look, Measure, Range, RunSettings, Study, UsageError, checks, intervals, judge
from esseen.checks.laws.glance import glance
from esseen.checks.laws.reading import read_law
from esseen.checks.searching.effort import share_left_open
from esseen.reports.figures import draw
from esseen.stats.precision import DOUBLE

SCALES = {"sd": Range(1e-3, 1e3, "log")}


def shifted(low=math.inf, high=math.inf, shift=0.5, **options):
    """Normal draws about 0, which are `shift` sd too high where the sd lies from `low` to `high`."""

    def subject(rng, count, sd):
        return sd * (rng.standard_normal(count) + shift * (low <= sd <= high))

    return Study.batched(subject, truth=0, over=SCALES, **options)


def stretch(finding):
    words = finding.notes[0].split("from about ")[1].split()
    return float(words[0]), float(words[2].rstrip(".,"))


def test_a_fault_is_found_at_a_simple_point_with_its_stretch(seed):
    finding = checks.bias(shifted(3, 30, seed=seed))
    assert finding.verdict == "fail"
    assert finding.parameters == {"sd": 10.0}
    assert stretch(finding) == pytest.approx((3, 30), rel=0.15)
    assert finding.alpha == 1e-6


def test_the_line_that_reruns_a_point_gives_the_same_draws(seed):
    study = shifted(3, 30, seed=seed)
    finding = checks.bias(study)
    assert "study.where(sd=10.0)" in finding.notes[1]
    again = checks.bias(study.where(sd=10), alpha=1e-6 / 32)
    assert again.measures == finding.measures
    assert again.parameters == finding.parameters


def test_a_pass_says_on_what_share_of_the_range_it_holds(seed):
    finding = checks.bias(shifted(seed=seed))
    assert finding.verdict == "pass"
    assert finding.claim.startswith("on at least 95% of the range the bias in standard deviations is between -0.")
    assert "the 3 most suspect of" in finding.claim
    assert finding.parameters == {}
    assert finding.holds_on == 0.95


def test_the_share_left_open_is_wilks_limit():
    assert share_left_open(336, 0, 1e-6) == pytest.approx((1 - 2.5e-7 ** (1 / 336)) / 0.9)
    share = share_left_open(336, 5, 1e-6)
    assert stats.binom.cdf(5, 336, 0.9 * share) == pytest.approx(5e-7 / 42)
    assert share_left_open(8, 8, 1e-6) == 1


def wald(rng, count, n, p):
    share = rng.binomial(n, p, count) / n
    return {"estimate": share, "se": np.sqrt(share * (1 - share) / n)}


def test_walds_interval_is_refuted_where_enumeration_agrees(seed):
    over = {"n": Range(10, 1000, "log", integer=True), "p": Range(0.01, 0.99, "logit")}
    finding = checks.coverage(Study.batched(wald, truth=lambda p: p, over=over, seed=seed), at_least=0.9)
    assert finding.verdict == "fail"
    n, p = finding.parameters["n"], finding.parameters["p"]
    share = np.arange(n + 1) / n
    misses = np.abs(share - p) > stats.norm.ppf(0.975) * np.sqrt(share * (1 - share) / n)
    miss_rate = stats.binom.pmf(np.arange(n + 1), n, p)[misses].sum()
    assert miss_rate > 0.1
    assert finding.measures[0].interval.lower <= miss_rate <= finding.measures[0].interval.upper


def test_a_t_interval_passes_over_its_range(seed):
    def interval(rng, count, n, mu):
        # The mean and the variance of a normal sample, drawn directly.
        return {
            "estimate": rng.normal(mu, n**-0.5, count),
            "se": np.sqrt(rng.chisquare(n - 1, count) / (n - 1) / n),
        }

    over = {"n": Range(2, 1000, "log", integer=True), "mu": Range(-1e3, 1e3)}
    study = Study.batched(interval, truth=lambda mu: mu, over=over, seed=seed)
    assert checks.coverage(study, df=lambda n: n - 1)
    assert checks.coverage(study).parameters["n"] <= 10


def test_a_law_is_searched_and_a_branch_point_is_tried(seed):
    def subject(rng, count, df):
        return rng.standard_t(1.5 if df == 1 else df, count)

    study = Study.batched(subject, over={"df": Range(0.5, 1e6, "log")}, seed=seed)
    finding = checks.distribution(study, lambda df: stats.t(df), replicates=400_000)
    assert finding.verdict == "fail"
    assert finding.parameters == {"df": 1.0}


@pytest.mark.parametrize("law", [stats.norm(), stats.poisson(3), stats.gamma(0.001), stats.binom(10**6, 0.5)])
def test_the_limit_of_a_glance_holds_the_true_distance_and_right_draws_score_low(law, seed):
    draws = law.rvs(4096, random_state=seed).astype(float)
    interval, score = glance(read_law(law, draws[0], None), draws, 0, DOUBLE, 1e-9)
    assert interval.lower == 0
    assert interval.upper < 0.12
    assert score < 7
    # A tenth of the draws are taken from the lower half, which moves the CDF by about 0.05 at the median.
    wrong = np.where(np.arange(4096) % 10, draws, law.ppf(np.random.default_rng(seed).random(4096) / 2))
    true = 0.1 * (1 - law.cdf(law.median()))
    assert glance(read_law(law, draws[0], None), wrong, 0, DOUBLE, 1e-9)[0].upper >= true


@pytest.mark.parametrize("breaks", [lambda: math.nan, lambda: 1 / 0])
def test_a_point_that_breaks_is_reported_with_its_stretch(breaks, seed):
    def subject(rng, count, sd):
        return np.full(count, breaks()) if sd > 50 else rng.normal(0, sd, count)

    finding = checks.bias(Study.batched(subject, truth=0, over=SCALES, seed=seed))
    assert finding.cause == "broken"
    assert finding.parameters["sd"] in (100, 1000)
    assert stretch(finding) == pytest.approx((50, 1000), rel=0.15)


def test_one_impossible_draw_in_a_probe_refutes_though_fresh_ones_show_none():
    calls = []

    def subject(rng, count, a):
        draws = rng.random(count)
        # One stream alone has it: the first that is called for.
        calls.append(draws[0])
        draws[-1] = -1 if draws[0] == calls[0] else draws[-1]
        return draws

    study = Study.batched(subject, over={"a": Range(0, 1)})
    assert checks.always(study, lambda x: x >= 0, tolerance=0.01, replicates=20_000).verdict == "fail"


def test_points_where_the_law_is_at_fault_are_listed_apart_and_the_search_goes_on(seed):
    def law(sd):
        return stats.norm(0, sd if sd < 100 else math.nan)

    budget = {"replicates": 400_000}
    passed = checks.distribution(shifted(seed=seed), law, **budget)
    assert passed.verdict == "pass"
    assert "the law or another stated value is at fault" in passed.notes[-1]
    assert (passed.holds_on or 0) < 5 / 6
    assert checks.distribution(shifted(0.01, 1, seed=seed), law, **budget).parameters == {"sd": 1.0}


def test_a_law_that_fails_everywhere_is_bad_input():
    with pytest.raises(UsageError, match="has no support"):
        checks.distribution(shifted(), lambda sd: stats.norm(0, -sd), replicates=10_000)
    with pytest.raises(UsageError, match="ZeroDivisionError"):
        checks.distribution(shifted(), lambda sd: 1 / 0)


def test_all_points_of_a_short_list_are_judged():
    over = {"shape": [1, 2, 3], "how": ["gamma", "sum"]}
    study = Study.batched(
        lambda rng, count, shape, how: rng.gamma(shape, size=count), truth=lambda shape: shape, over=over
    )
    finding = checks.bias(study, tolerance=0.1)
    assert finding.claim.startswith("the claim holds at each of the 6 points")


def test_a_function_draws_from_the_earlier_names_and_still_fits_after_simplifying(seed):
    def subject(rng, count, n, k):
        assert 0 <= k <= n
        return rng.normal(n > 20, size=count)

    over = {"n": Range(1, 1000, "log", integer=True), "k": lambda rng, n: rng.integers(n + 1)}
    finding = checks.bias(Study.batched(subject, truth=0, over=over, seed=seed))
    assert finding.outcome == "fail"
    assert finding.parameters["n"] in (100, 1000)


def test_a_strategy_gives_points_and_its_pass_speaks_of_no_range():
    over = {"weights": st.lists(st.floats(0.1, 10), min_size=1, max_size=5)}

    def total(rng, count, weights, most=5):
        return rng.exponential(size=(count, len(weights[:most]))) @ weights[:most]

    def study(most):
        return Study.batched(lambda rng, count, weights: total(rng, count, weights, most), truth=sum_of, over=over)

    def sum_of(weights):
        return sum(weights)

    passed = checks.bias(study(5), replicates=60_000, tolerance=0.05)
    assert passed.verdict == "pass"
    assert passed.holds_on is None
    assert len(checks.bias(study(3), tolerance=0.05).parameters["weights"]) > 3


def test_an_own_check_searches_too(seed):
    def skew(study, **options):
        def look(level, sample, sd):
            interval = intervals.widened_student((sample.error / sd) ** 3, level)
            return Look([Measure("the third moment", interval, -0.3, 0.3)], bounds=2)

        return judge(study, "skew", "the third moment is small", look, tolerance=0.3, **options)

    assert skew(shifted(seed=seed))
    assert skew(shifted(3, 30, shift=1, seed=seed)).parameters == {"sd": 10.0}


def walk(rng, x, root):
    noise = math.sqrt(1 - root**2) * (1.2 if root > 0.4 else 1)
    return root * x + rng.normal(0, noise, x.shape)


def conjugate(rng, y, sd):
    variance = sd**2 / (1 + sd**2)
    return rng.normal((y * variance / sd**2)[:, None], math.sqrt(variance) * (0.5 if sd > 1 else 1), (len(y), 31))


def milstein(dW, dt, sigma):
    half = 0.5 if sigma < 0.4 else 0.0
    return np.prod(1 + sigma * dW + half * sigma**2 * (dW**2 - dt), axis=1)


def exact(dW, dt, sigma):
    return np.exp(sigma * dW.sum(axis=1) - sigma**2 / 2)


PRINTER = "import random, sys; random.seed(sys.argv[1]); [print(random.gauss(float(sys.argv[3]) > 1, 1)) for _ in range(int(sys.argv[2]))]"  # noqa: E501
KINDS = {
    "plain": lambda values: checks.bias(Study(lambda rng, a: rng.normal(a > 1), truth=0, over={"a": values})),
    "sized": lambda values: checks.bias(
        Study(lambda rng, n, a: rng.normal(n + (a > 1)), [5, 9], lambda n, a: n, over={"a": values})
    ),
    "chain": lambda values: checks.invariance(
        Study.chain(walk, lambda rng, count: rng.normal(size=count), batched=True, over={"root": np.divide(values, 4)})
    ),
    "posterior": lambda values: checks.uniformity(
        Study.posterior(
            lambda rng, count: rng.normal(size=count),
            lambda rng, mu, sd: rng.normal(mu, sd),
            conjugate,
            batched=True,
            over={"sd": values},
        ),
        tolerance=0.05,
    ),
    "coupled": lambda values: checks.order(
        Study.coupled(milstein, [4, 16, 64], exact=exact, over={"sigma": np.divide(values, 4)}), 1
    ),
    "command": lambda values: checks.bias(
        Study.command(
            [sys.executable, "-Sc", PRINTER, "{seed}", "{count}", "{a}"], truth=0, block=4096, over={"a": values}
        )
    ),
}


@pytest.mark.parametrize("search", KINDS.values(), ids=KINDS)
def test_every_kind_of_study_is_searched(search):
    assert search([0.5]).verdict == "pass"
    finding = search([0.5, 2])
    assert finding.outcome == "fail"
    assert list(finding.parameters.values()) in ([2], [0.5])
    assert finding.parameters != search([0.5]).parameters


def test_two_searched_studies_meet_at_each_point(seed):
    right = shifted(seed=seed, name="right")
    options = {"tolerance": 0.05, "replicates": 200_000}
    assert checks.distribution(shifted(seed=seed, name="twin"), right, **options)
    assert checks.distribution(shifted(0.1, 1e3, seed=seed, name="wrong"), right, **options).verdict == "fail"


@pytest.mark.parametrize("budget", [5_000, 50_000])
@pytest.mark.parametrize("by_the_run", [False, True])
def test_replicates_is_the_budget_of_the_whole_search(budget, by_the_run):
    calls = []

    def subject(rng, a):
        calls.append(a)
        return rng.random() < 0.5

    study = Study(subject, over={"a": Range(0, 1)}, run=RunSettings(replicates=budget if by_the_run else None))
    finding = checks.probability(study, at_most=0.9, replicates=None if by_the_run else budget)
    assert finding.verdict == "pass"
    assert budget / 4 < finding.replicates <= len(calls) < 1.1 * budget


def test_a_time_limit_covers_the_whole_search():
    finding = checks.bias(shifted(), time_limit=1e-6)
    assert finding.verdict == "inconclusive"
    assert finding.cause == "time_limit"


@pytest.mark.slow
def test_other_cores_change_no_result(monkeypatch):
    monkeypatch.setattr("esseen.checks.searching.rounds._SECONDS_FOR_PROCESSES", 0)
    here = checks.bias(shifted(3, 30))
    submitted = []

    class Counting(ThreadPoolExecutor):
        def submit(self, call):
            submitted.append(call)
            return super().submit(call)

    with Counting(2) as executor:
        elsewhere = [checks.bias(shifted(3, 30, name=here.study, parallel=each)) for each in (executor, True)]
    assert submitted
    for finding in elsewhere:
        assert finding.sentence == here.sentence
        assert finding.figure_data.to_json() == here.figure_data.to_json()


@pytest.mark.parametrize("others", [{}, {"b": Range(0, 1), "c": ["x", "y"]}])
def test_the_map_shows_the_parameters_that_matter(others):
    def subject(rng, count, a, **rest):
        return rng.normal(a > 0.7 and rest.get("c") != "x", size=count)

    figure = checks.bias(Study.batched(subject, truth=0, over={"a": Range(0, 1), **others})).figure_data
    assert figure.kind == "map"
    assert ('"c"' in figure.values["axes"]) == bool(others)
    assert '"b"' not in figure.values["axes"]
    assert figure.columns["refuted"].sum() == 1
    assert (figure.columns["x"][figure.columns["score"] > 8] > 0.7).all()
    assert "<svg" in draw(figure.to_json()).markup


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Range(2, 1), "is empty"),
        (lambda: Range(0, 1, "log"), "cannot reach 0"),
        (lambda: Range(0.5, 1, "logit"), "strictly between"),
        (lambda: Range(0, math.inf), "high end"),
        (lambda: Range(0.5, 3, integer=True), "whole ends"),
        (lambda: Range(0, 1, "ln"), "must be one of"),
        (lambda: Study(lambda rng, a: 1 / 0, over={"b": [1]}), "'b', which the subject does not take"),
        (lambda: Study(lambda rng, a, b: 1 / 0, over={"b": [1]}), "the subject takes"),
        (lambda: Study(lambda rng, a: 1 / 0, over={"a": []}), "is empty"),
        (lambda: Study(lambda rng, a: 1 / 0, over={"a": (0, 1)}), r"write Range\(0, 1\)"),
        (lambda: Study(lambda rng, a: 1 / 0, over={"a": 3}), "needs a Range"),
        (lambda: Study(lambda rng, a, b: 1 / 0, over={"a": lambda rng, b: b, "b": [1]}), "come before"),
        (lambda: Study.from_results([1, 2], over={"a": [1]}), "cannot be searched"),
        (lambda: shifted().draw(5), r"where\(sd=\.\.\.\)"),
        (lambda: shifted().where(mu=1), "no open parameter 'mu'"),
        (lambda: checks.bias(shifted(), replicates=10), "too small"),
        (lambda: checks.bias(shifted(), first_look=-1), "first_look"),
    ],
)
def test_bad_input_gets_one_clear_message_before_any_draw(make, message):
    with pytest.raises(UsageError, match=message):
        make()


@given(st.floats(0, 1), st.sampled_from([Range(-1e308, 1e308), Range(1e-300, 1, "log"), Range(3, 9, integer=True)]))
def test_a_range_gives_only_its_own_values(place, values):
    value = values.at(place)
    for each in [value, *values.simpler(value), *values.landmarks()]:
        assert values.low <= each <= values.high
        assert type(each) is (int if values.integer else float)


SEARCHED = """
from esseen import Range
SHIFT = {}
def test_it():
    def subject(rng, count, a):
        return rng.normal(SHIFT * (a > 0.7), size=count)
    assert checks.bias(Study.batched(subject, truth=0, over={{"a": Range(0, 1)}}), tolerance=0.5)
"""


def test_a_searched_study_is_one_claim_and_is_pinned_at_fixed_points(project):
    project.write("test_it.py", SEARCHED.format(0))
    done = project.esseen("run", "test_it.py", "--pin", "pins.json", "--workers", "1")
    assert done.returncode == 0, done.stdout
    assert [claim["id"] for claim in project.summary()["claims"]] == ["test_it:test_it:1/bias/1"]
    project.write("test_it.py", SEARCHED.format(0.2))
    done = project.esseen("run", "test_it.py", "--baseline", "pins.json", "--seed", "5", "--workers", "1")
    verdicts = {
        claim["study"].removeprefix("test_it:test_it:1"): claim["verdict"] for claim in project.summary()["claims"]
    }
    assert verdicts == {"": "pass", "[a=0.2]": "pass", "[a=0.5]": "pass", "[a=0.8]": "fail"}


def test_plan_knows_a_search(project):
    project.write("test_it.py", SEARCHED.format(9))
    done = project.esseen("plan", "test_it.py")
    assert done.returncode == 0, done.stdout
    assert "350,000" in done.stdout


def test_a_subject_may_be_constant_at_an_end_of_its_range(seed):
    def share(rng, count, p):
        return rng.binomial(1000, p, count) / 1000

    def interval(rng, count, p, least=0.0):
        estimate = share(rng, count, p)
        return {"lower": np.maximum(estimate - 0.05, least), "upper": estimate + 0.05}

    options = {"truth": lambda p: p, "over": {"p": Range(0, 1)}, "seed": seed}
    listed = Study.batched(share, over={"p": [0, 0.3, 1]}, seed=seed)
    assert checks.mean(listed, at_least=lambda p: p - 0.01, at_most=lambda p: p + 0.01)
    assert checks.coverage(Study.batched(interval, **options), conservative=True)
    never_zero = Study.batched(lambda rng, count, p: interval(rng, count, p, 1e-6), **options)
    finding = checks.coverage(never_zero, conservative=True)
    assert finding.verdict == "fail"
    assert finding.parameters == {"p": 0}


def test_a_subject_that_is_constant_everywhere_gets_no_verdict():
    study = Study(lambda rng, a: np.random.default_rng(0).random() < 0.5, over={"a": Range(0, 1)})
    assert checks.probability(study, at_most=0.9, replicates=2000).cause == "dependent"


DEAD = {
    "a coin that is never true": lambda rng, count, p: rng.random(count) < (p if p != 0.3 else 0),
    "a constant component": lambda rng, count, p: np.c_[rng.random(count) < p, np.full(count, p if p != 0.3 else 0.9)],
}


@pytest.mark.parametrize("subject", DEAD.values(), ids=DEAD)
def test_a_point_with_no_interval_on_the_wrong_side_allows_no_pass(subject, seed):
    study = Study.batched(subject, truth=lambda p: p, over={"p": np.arange(20, 60) / 100}, seed=seed)
    finding = checks.bias(study, max_replicates=2**15)
    assert finding.verdict != "pass"
    assert finding.parameters == {"p": 0.3}


def test_a_search_that_can_judge_under_half_of_its_points_gives_no_pass():
    study = Study.batched(
        lambda rng, count, a: rng.normal(size=count), truth=lambda a: 0 * math.sqrt(a), over={"a": Range(-3, 1)}
    )
    assert checks.bias(study, replicates=20_000).cause == "reference"


def test_a_variance_is_searched_with_enough_replicates_to_speak_of_the_range(seed):
    """About 1 probe in 90 gives no interval for normal data. Only over 30 of the 336 would give a smaller share."""
    assert share_left_open(336, 30, 1e-6) < 0.3
    assert checks.variance(shifted(seed=seed), lambda sd: sd**2).holds_on >= 0.7
