"""The precision of draws is their dtype's or the stated one, and a pass says what rounding adds."""

import math
import re
import sys

import numpy as np
import pytest
from scipy import stats

from esseen import Study, UsageError, checks
from esseen.checks.laws.grid import grid_of
from esseen.checks.laws.reading import read_law
from esseen.stats.precision import Precision

QUICKLY = {"tolerance": 0.03, "strict": True}


def of(law, convert=np.asarray, **options):
    return Study.batched(lambda rng, count: convert(law.rvs(count, random_state=rng)), block=1024, **options)


def printed(style):
    return lambda x: np.char.mod(style, x).astype(float)


def added(finding):
    return float(re.search(r"which may add ([-\d.e]+)\)", finding.claim)[1])


def suggested(finding):
    return re.search(r"precision=(\S+)\.", " ".join(finding.notes))[1]


ROUNDINGS = {
    "halves": (stats.norm(100, 3), lambda x: np.round(2 * x) / 2, 0.5),
    "%g": (stats.norm(1e5, 3), printed("%g"), "%.6g"),
    "%.2e": (stats.norm(10, 0.3), printed("%.2e"), "%.3g"),
    "%f": (stats.lognorm(10), printed("%f"), 1e-6),
    "%.15f": (stats.gamma(0.1), printed("%.15f"), 1e-15),
    "converted float32": (stats.gamma(0.001), lambda x: np.float32(x).astype(float), "float32"),
    "converted float16": (stats.norm(128, 0.3), lambda x: np.float16(x).astype(float), "float16"),
}


@pytest.mark.parametrize(("law", "convert", "precision"), ROUNDINGS.values(), ids=ROUNDINGS)
def test_rounded_doubles_are_refuted_until_their_precision_is_stated(law, convert, precision):
    for reference in (law, of(law)):
        finding = checks.distribution(of(law, convert), reference, **QUICKLY)
        assert finding.verdict == "fail"
        assert suggested(finding) == repr(precision)
        assert checks.distribution(of(law, convert, precision=precision), reference, **QUICKLY)


def test_a_refutation_of_unrounded_draws_suggests_no_precision():
    assert checks.distribution(of(stats.norm(1)), stats.norm()).notes == ()
    assert checks.distribution(of(stats.poisson(3)), stats.poisson(4)).notes == ()


def test_halves_are_refuted_at_their_true_distance_and_a_pass_bounds_it():
    law, halves, _ = ROUNDINGS["halves"]
    distance = law.cdf(100.25) - law.cdf(100)
    interval = checks.distribution(of(law, halves), law, tolerance=0.005).measures[0].interval
    assert 0.005 < interval.lower < distance < interval.upper
    assert distance <= added(checks.distribution(of(law, halves, precision=0.5), law, **QUICKLY)) < 2.1 * distance


@pytest.mark.parametrize("stated", [lambda law: law, lambda law: law.cdf], ids=["law", "CDF"])
def test_zeros_pass_for_tiny_numbers_only_in_a_dtype_that_cannot_hold_them(stated):
    law = stats.lognorm(1, scale=1e-50)
    assert checks.distribution(of(law, np.zeros_like), stated(law)).verdict == "fail"
    assert added(checks.distribution(of(law, np.float32), stated(law), **QUICKLY)) == 1
    assert "rounding" not in checks.distribution(of(law), stated(law), **QUICKLY).claim


def test_the_atoms_of_a_law_are_not_put_down_to_rounding():
    law = stats.poisson(3)
    assert "rounding" not in checks.distribution(of(law, np.float32), law, **QUICKLY).claim
    assert "rounding" not in checks.distribution(of(law), law.cdf, **QUICKLY).claim


def test_a_pass_gives_the_rounding_of_the_component_that_has_most():
    study = Study.batched(lambda rng, count: np.float32(rng.normal([0, 1e6, 0], 1, (count, 3))))
    finding = checks.distribution(study, [stats.norm(), stats.norm(1e6), stats.norm()], **QUICKLY)
    assert added(finding) > stats.norm.pdf(0) * np.spacing(np.float32(1e6)) / 2


COARSE = {
    "a shift": (stats.norm(1e6, 1), stats.norm(1e6 + 0.2, 1), np.float32),
    "a doubled sd": (stats.norm(1e6, 0.1), stats.norm(1e6, 0.2), np.float32),
    "a narrow support": (stats.uniform(1e6, 1), stats.beta(2, 2, 1e6, 1), np.float32),
    "doubles": (stats.norm(1e15, 1), stats.norm(1e15 + 0.5, 1), np.float64),
}


@pytest.mark.parametrize(("law", "wrong", "dtype"), COARSE.values(), ids=COARSE)
def test_a_fault_within_the_last_bits_neither_passes_nor_fails(law, wrong, dtype):
    assert checks.distribution(of(law, dtype), law, **QUICKLY)
    finding = checks.distribution(of(wrong, dtype), law, **QUICKLY)
    assert finding.verdict == "inconclusive"
    assert finding.cause == "undecidable"
    offered = float(re.search(r"tolerance=([\d.]*\d)", finding.sentence)[1])
    assert checks.distribution(of(wrong, dtype), law, tolerance=offered, strict=True)


def test_a_fault_within_the_last_bits_ends_at_once_and_one_beyond_them_is_refuted():
    law = stats.norm(1e6, 1)
    assert checks.distribution(of(stats.norm(1e6 + 0.2, 1), np.float32), law).replicates < 10_000
    assert checks.distribution(of(stats.norm(1e6 + 0.7, 1), np.float32), law).verdict == "fail"


def test_a_fixed_effort_does_not_certify_a_fault_within_the_last_bits():
    law, wrong, dtype = COARSE["a shift"]
    assert checks.distribution(of(law, dtype), law, replicates=8192)
    assert checks.distribution(of(wrong, dtype), law, replicates=8192).verdict == "inconclusive"


def test_a_steep_cdf_is_not_read_as_a_jump():
    law, wrong, dtype = COARSE["a shift"]
    assert checks.distribution(of(law, dtype), law.cdf, **QUICKLY)
    assert checks.distribution(of(wrong, dtype), law.cdf, **QUICKLY).verdict == "inconclusive"
    tenths = of(stats.binom(10, 0.5), lambda k: np.float32(k) * np.float32(0.1))
    assert checks.distribution(tenths, lambda x: stats.binom.cdf(np.floor(10 * x), 10, 0.5), **QUICKLY)


@pytest.mark.parametrize("weights", [(0.1, 0.1), (5, 0.07), (0.01, 0.01)])
def test_singles_may_be_kept_off_an_end_at_which_the_law_piles_its_mass(weights):
    def draw(rng, count):
        logs = stats.loggamma.rvs(weights, size=(count, 2), random_state=rng)
        first, second = np.exp(np.float32(logs - logs.max(axis=1, keepdims=True))).T
        return (first / (first + second)).clip(np.finfo(np.float32).tiny, 1 - np.finfo(np.float32).eps)

    study = Study.batched(draw, block=1024)
    assert checks.distribution(study, stats.beta(*weights), tolerance=0.01, strict=True)
    assert checks.distribution(study, stats.beta(weights[0], 2 * weights[1])).verdict == "fail"


@pytest.mark.parametrize("law", [stats.uniform(), stats.cauchy(0, 100), stats.norm(100, 0.1)])
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_narrow_dtype_needs_no_word(law):
    assert checks.distribution(of(law, np.float16), law, **QUICKLY)
    assert checks.distribution(of(law, np.float16), law.cdf, **QUICKLY)


@pytest.mark.parametrize("law", [stats.uniform(), stats.norm(100, 0.1)])
def test_a_narrow_dtype_passes_against_unrounded_draws(law):
    assert checks.distribution(of(law, np.float16), of(law), **QUICKLY)


@pytest.mark.filterwarnings("ignore:overflow")
def test_draws_that_overflow_are_broken_against_another_study():
    law = stats.cauchy(0, 100)
    assert checks.distribution(of(law, np.float16), of(law), **QUICKLY).broken


def test_a_stated_precision_excuses_rounding_and_no_more():
    law = stats.norm(100, 3)
    assert checks.distribution(of(law, np.rint, precision=1), law, **QUICKLY)
    assert checks.distribution(of(law, np.floor, precision=1), law).verdict == "fail"
    assert checks.distribution(of(law, np.rint, precision=0.5), law).verdict == "fail"


@pytest.mark.parametrize("style", ["%g", "%.1f"])
def test_a_program_states_the_format_that_it_prints(style):
    code = "import random, sys; random.seed(sys.argv[1])\nfor _ in range(int(sys.argv[2])): "
    arguments = [sys.executable, "-S", "-c", code + f"print('{style}' % random.gauss(1e5, 1))", "{seed}", "{count}"]
    for precision, verdict in [(None, "fail"), (style, "pass")]:
        study = Study.command(arguments, block=2048, precision=precision)
        assert checks.distribution(study, stats.norm(1e5), **QUICKLY).verdict == verdict


def test_large_counts_may_be_printed_with_few_digits():
    law = stats.poisson(2e6)
    assert checks.distribution(of(law, printed("%g")), law).verdict == "fail"
    assert checks.distribution(of(law, printed("%g"), precision="%g"), law, **QUICKLY)


def test_every_cell_in_half_precision_holds_a_value():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = np.sort(values[np.isfinite(values)]).astype(float)
    grid = grid_of(read_law(stats.norm(), -0.3, None), Precision.of("float16"), -0.3, 1e-4)
    assert (np.diff(values.searchsorted(grid.cuts)) > 0).all()
    assert not np.isin(grid.cuts, values).any()


def test_samples_on_two_grids_are_not_refuted_for_being_rounded_twice():
    """Halves that are rounded to whole numbers give three even ones for each odd one."""

    def verdict(shift):
        halves = of(stats.norm(shift, 2), lambda x: np.round(2 * x) / 2, precision=0.5)
        whole = of(stats.norm(0, 2), np.rint, precision=1)
        return checks.distribution(halves, whole, tolerance=0.1, strict=True).verdict

    assert verdict(0) == "pass"
    assert verdict(2) == "fail"


def test_small_values_of_two_samples_are_told_apart():
    law = stats.gamma(0.05)
    flushed = of(law, lambda x: np.where(x < 1e-20, 0, x))
    assert checks.distribution(flushed, of(law), **QUICKLY).verdict == "fail"
    assert checks.distribution(of(law), of(law), **QUICKLY)


def test_whole_or_close_values_of_two_samples_are_told_apart():
    first, second = (of(stats.bernoulli(p), lambda x: 1e12 + x / 4) for p in (0.5, 0.6))
    assert checks.distribution(first, second).verdict == "fail"
    first, second = (of(stats.norm(1e4, sd), np.float32) for sd in (0.01, 0.02))
    assert checks.distribution(first, second).verdict == "fail"


def test_outcomes_that_differ_in_their_last_bits_are_the_same():
    law = stats.binom(10, 0.5)
    assert checks.distribution(of(law, lambda k: k / 10), of(law, lambda k: k * 0.1), **QUICKLY)
    tenths = {(k - 3) / 10: math.comb(10, k) / 1024 for k in range(11)}
    assert checks.distribution(of(law, lambda k: k * 0.1 - 0.3), tenths, **QUICKLY)
    assert checks.distribution(of(law, lambda k: k * 0.1 - 0.3 + 1e-9), tenths).verdict == "fail"


def summed_tenths(terms, chance=0.5, dtype=np.float64, **options):
    def draw(rng, count):
        return (dtype(0.1) * (rng.random((count, terms)) < chance)).cumsum(axis=1)[:, -1]

    return Study.batched(draw, block=1024, **options)


@pytest.mark.parametrize("terms", [30, 200])
def test_a_long_sum_has_the_outcomes_of_a_product(terms):
    product = of(stats.binom(terms, 0.5), lambda k: k * 0.1)
    finding = checks.distribution(summed_tenths(terms), product, **QUICKLY)
    assert finding.verdict == "pass"
    assert "last bits" in finding.claim
    assert "may add" not in finding.claim
    assert checks.distribution(summed_tenths(terms, chance=0.52), product, **QUICKLY).verdict == "fail"


def test_outcomes_are_told_apart_beyond_the_error_of_a_sum():
    moved = of(stats.binom(200, 0.5), lambda k: k * 0.1 + 1e-11)
    assert checks.distribution(summed_tenths(200), moved, **QUICKLY).verdict == "fail"


def test_a_law_as_narrow_as_the_error_of_a_sum_is_not_one_outcome():
    first, second = (of(stats.norm(1e9, sd)) for sd in (2e-6, 4e-6))
    assert checks.distribution(first, second, **QUICKLY).verdict == "fail"
    assert checks.distribution(first, of(stats.norm(1e9, 2e-6), seed=1), **QUICKLY)


def test_a_long_sum_of_singles_needs_its_step():
    product = of(stats.binom(200, 0.5), lambda k: np.float32(k * 0.1))
    finding = checks.distribution(summed_tenths(200, dtype=np.float32), product, **QUICKLY)
    assert finding.verdict == "fail"
    assert "precision=" in finding.notes[0]
    assert checks.distribution(summed_tenths(200, dtype=np.float32, precision=0.1), product, **QUICKLY)


def test_what_is_left_of_a_cancellation_is_zero_at_a_stated_precision():
    law = stats.binom(10, 0.5)
    divided = of(law, lambda k: k / 10 - 0.3)
    assert suggested(checks.distribution(of(law, lambda k: k * 0.1 - 0.3), divided)) == "0.1"
    assert checks.distribution(of(law, lambda k: k * 0.1 - 0.3, precision=1e-12), divided, **QUICKLY)


def test_converted_singles_match_listed_outcomes_at_their_stated_precision():
    def study(**options):
        return of(stats.randint(1, 4), lambda k: np.float32(k / 10).astype(float), **options)

    law = dict.fromkeys([0.1, 0.2, 0.3], 1 / 3)
    assert suggested(checks.distribution(study(), law)) == "'float32'"
    assert checks.distribution(study(precision="float32"), law, **QUICKLY)


@pytest.mark.parametrize("precision", ["single", "%d", "%g ", 0, -1e-6, math.nan])
def test_a_precision_that_means_nothing_is_refused(precision):
    with pytest.raises(UsageError, match="precision"):
        of(stats.norm(), precision=precision)
