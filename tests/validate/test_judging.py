"""The verdict rule, broken replicates, and what a finding says."""

import ast
import functools
import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esseen import Look, Measure, Study, UsageError, checks, intervals, judge
from esseen.kernels import Euler, InputError, Model
from esseen.stats import sentences
from esseen.stats.stopping import around_effort, spaced


def normal(shift=0.0, **options):
    return Study.batched(lambda rng, count: shift + rng.standard_normal(count), truth=0.0, **options)


def levels_and_counts(study, **options):
    seen = []

    def look(level, sample):
        seen.append((level, sample.replicates))
        return Look([Measure("x", intervals.Interval(0, -1, 1, "fixed"), at_most=0.5)])

    assert judge(study, "probe", "nothing", look, tolerance=0, **options).verdict == "inconclusive"
    return seen


def test_a_check_of_unknown_cost_looks_four_times_an_octave():
    levels, counts = zip(*levels_and_counts(normal(), first_look=1024, max_replicates=3000), strict=True)
    assert counts == (1024, 1280, 1536, 1792, 2048, 2560, 3000)
    assert levels == pytest.approx([1e-6 * 15 / 16 / 6] * 6 + [1e-6 / 16])


@given(
    st.integers(2, 10**4),
    st.integers(2, 10**10),
    st.none() | st.floats(1, 1e7),
    st.sampled_from([spaced, functools.partial(around_effort, last=10**7)]),
)
def test_the_looks_are_in_order_and_spend_at_most_alpha(first, last, usual, rule):
    levels = rule(0.01, first, last, usual)
    assert list(levels) == sorted(levels)
    assert min(levels) == min(first, last)
    assert levels[last] >= 0.01 / 16
    assert math.fsum(levels.values()) <= 0.01 * (1 + 1e-12)


def test_another_stopping_rule_can_be_given():
    def rule(alpha, first, last):
        return {first: alpha / 4, last: alpha / 2}

    assert levels_and_counts(normal(), rule=rule, max_replicates=5000) == [(2.5e-7, 1024), (5e-7, 5000)]
    with pytest.raises(UsageError, match="more than alpha"):
        levels_and_counts(normal(), rule=lambda alpha, first, last: {first: alpha, last: alpha})


@pytest.mark.parametrize(("bounds", "margin", "verdict"), [(1, 0.5, "pass"), (2, 0.5, "pass"), (2, -0.5, "fail")])
def test_only_a_refutation_divides_its_level_among_components_and_bounds(bounds, margin, verdict):
    def look(level, sample):
        return Look(
            [Measure("x", intervals.Interval(level, level, level + 0.1, "fixed"), at_most=margin)], bounds=bounds
        )

    study = Study.batched(lambda rng, count: rng.random((count, 4)))
    finding = judge(study, "probe", "nothing", look, tolerance=0, alpha=0.016, max_replicates=1024)
    assert (finding.verdict, finding.measures[0].interval.estimate) == (
        verdict,
        0.001 * (bounds if margin > 0 else 1 / 4),
    )


def test_what_only_the_narrow_intervals_show_is_neither_refuted_nor_said():
    def look(level, sample, limit):
        interval = intervals.Interval(1, 1 - 1e-3 / level, 1 + 1e-3 / level, "fixed")
        return Look([Measure("x", interval, at_most=limit, stated=(0, 0))], bounds=2)

    options = {"tolerance": 0, "alpha": 0.016, "max_replicates": 1024}
    assert judge(normal(), "probe", "it", functools.partial(look, limit=0.2), **options).verdict == "inconclusive"
    assert judge(normal(), "probe", "it", functools.partial(look, limit=1.6), **options).headline == "Certified that it"


@pytest.mark.parametrize(("shift", "verdict"), [(0.0, "pass"), (0.2, "fail"), (0.05, "inconclusive")])
def test_a_finding_is_true_only_for_the_expected_outcome(shift, verdict):
    study = normal(shift)
    for expect in ("pass", "fail", "inconclusive", "broken"):
        finding = checks.bias(study, expect=expect, max_replicates=2**16)
        assert finding.verdict == verdict
        assert bool(finding) == (expect == verdict)


def test_neither_a_higher_cap_nor_other_checks_alter_a_verdict():
    alone, used = normal(name="a"), normal(name="a")
    used.draw(2**18)
    assert checks.bias(alone, max_replicates=2**17).sentence == checks.bias(used, max_replicates=2**22).sentence


def test_an_inconclusive_finding_says_what_it_certifies_and_what_would_decide():
    study = normal()
    finding = checks.bias(study, max_replicates=2048)
    assert f"tolerance={finding.certified:g}" in finding.sentence
    assert f"about {finding.needed:,} would decide" in finding.sentence
    assert checks.bias(study, tolerance=finding.certified, max_replicates=2048)
    assert not checks.bias(study, tolerance=0.85 * finding.certified, max_replicates=2048)


@pytest.mark.parametrize(("ends", "needed"), [((0.5, 0.25, 2.5), 16_000), ((2, 0.5, 3.5), 2300)])
def test_the_replicates_needed_follow_from_the_room_left(ends, needed):
    """An interval that reaches 4 times its room needs 16 times the replicates, and one of 1.5 times 2.25."""

    def look(level, sample):
        return Look([Measure("x", intervals.Interval(*ends, "fixed"), -1, 1)])

    assert judge(normal(), "own", "x is small", look, tolerance=1, first_look=64, max_replicates=1000).needed == needed


@pytest.mark.parametrize(("floor", "cap", "needed"), [(0, 2**17, pytest.approx(2**18, rel=0.5)), (1, 2**21, None)])
def test_an_interval_that_has_stopped_narrowing_gets_no_forecast(floor, cap, needed):
    def look(level, sample):
        reach = floor + 2**9 / sample.replicates**0.5
        return Look([Measure("x", intervals.Interval(0, -reach, reach, "fixed"), -1, 1)])

    finding = judge(normal(), "own", "x is small", look, tolerance=1, max_replicates=cap)
    assert finding.needed == needed


def test_limits_that_are_proved_are_rounded_outwards():
    measure = Measure("x", intervals.Interval(0, -1, 1, "fixed"), -1.23401, 1.23401)
    assert re.findall(r"-?[\d.]+", sentences.limits_of_all([measure])) == ["-1.235", "1.235"]


def test_alpha_is_split_into_exact_and_asymptotic_parts():
    study = normal()
    assert checks.bias(study).alpha_asymptotic == 1e-6
    assert checks.normality(study, 1).alpha_asymptotic == 1e-6
    assert checks.normality(study, 1, spread="iqr", tolerance=0.1).alpha_asymptotic == 0


def rarely(bad):
    def subject(rng, n):
        value = rng.random()
        return bad() if value < 0.02 else value

    return subject


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (lambda: math.nan, "returned estimate nan"),
        (lambda: -math.inf, "returned estimate -inf"),
        (lambda: np.ma.masked, "returned estimate nan"),
        (lambda: 1 / 0, r"raised ZeroDivisionError \(test_judging.py:\d+\)"),
    ],
)
def test_a_broken_replicate_fails_the_check_and_can_be_replayed(bad, words):
    study = Study(rarely(bad), [5], seed=3)
    finding = checks.mean(study, at_least=5, expect="fail")
    assert (finding.verdict, finding.broken, bool(finding)) == ("fail", True, False)
    assert checks.mean(study, at_least=5, expect="broken")
    assert re.search(words, finding.sentence)

    index, name = re.search(
        r"study.replay\((\d+), at=5\), on a study with name=(.*) and seed=3", finding.sentence
    ).groups()
    with pytest.raises(KeyError):
        Study(rarely(lambda: {}["x"]), [5], name=ast.literal_eval(name), seed=3).replay(int(index), at=5)
    assert finding.sentence.count(f"{study.draw(1024).failed} of 1,024 replicates") == 1


def test_a_subject_that_always_raises_is_broken():
    def subject(rng, count):
        raise ValueError("no data")

    finding = checks.bias(Study.batched(subject, truth=0))
    assert finding.broken
    assert "1,024 of 1,024 replicates broke; the first, number 0, raised ValueError (" in finding.sentence
    assert ("no data" in repr(finding), "no data" in str(finding.to_json())) == (True, False)


def test_a_lone_nan_from_a_mapping_subject_is_a_broken_replicate():
    study = Study(lambda rng: math.nan if rng.random() < 0.5 else {"estimate": rng.random(), "se": 1.0}, truth=0)
    assert checks.coverage(study).broken


@pytest.mark.parametrize("outcome", [{"se": -1.0}, {"pvalue": 1.5}, {"lower": 1.0, "upper": 0.0}, {"lower": math.nan}])
def test_an_impossible_value_is_broken(outcome):
    assert checks.mean(Study(lambda rng: {"estimate": rng.random(), **outcome}), at_most=2).broken


def test_a_kernels_bad_input_is_no_broken_replicate():
    with pytest.raises(InputError, match="no multiple of dt"):
        checks.mean(Study.batched(Euler(Model("-x"), dt=0.3), [1]), at_most=1)


def test_a_user_can_write_a_check_from_public_parts():
    def third_moment(study, value, **options):
        def look(level, sample):
            interval = intervals.widened_student(sample.estimate**3, level)
            return Look([Measure("the third moment", interval, value - 0.2, value + 0.2)])

        return judge(study, "third_moment", f"the third moment is {value}", look, tolerance=0.2, **options)

    finding = third_moment(normal(), 0)
    assert finding
    assert third_moment(normal(), 1, expect="fail")
    assert finding.figure["replicates"][-1] == finding.replicates


def test_close():
    assert checks.close(1.0, 1.05, 0.1)
    assert checks.close([1.0, 2.0], [1.0, 2.2], 0.1).verdict == "fail"
    assert checks.close([100.0, 0.0], [101.0, 0.0], 0.01, relative=True)
    assert checks.close(1e-30, 0.0, 0.5, relative=True).verdict == "fail"
    assert checks.close([1.0, math.nan], 1.0, 0.1).broken
    with pytest.raises(UsageError, match="shape of reference"):
        checks.close(np.ones((3, 1)), np.ones(3), 0.1)


@pytest.mark.parametrize(("components", "looks"), [(64, range(7, 40)), (65, range(2, 6))])
def test_many_components_are_looked_at_seldom(components, looks):
    looked = set()

    def look(level, sample):
        looked.add(sample.replicates)
        return Look([Measure("the share", intervals.clopper_pearson(0, sample.replicates, level), at_most=1e-3)])

    assert judge(Study.batched(lambda rng, count: rng.random((count, components))), "c", "c", look, tolerance=0)
    assert len(looked) in looks
