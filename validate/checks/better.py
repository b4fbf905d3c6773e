"""Is one method better than another on the same data sets?"""

from dataclasses import replace
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats, fraction, not_negative, one_of, true_or_false
from esseen.checks import _comparisons
from esseen.checks._shared import degrees_of_freedom
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.coverage import limits_of, misses, rejections
from esseen.stats.measure import Look
from esseen.stats.planning import MEAN, PROBABILITY, Cost
from esseen.studies.sample import PerSize, Sample, Size
from esseen.studies.study import Study

# What is claimed with no margin, and with one.
_CLAIMS = {
    "rmse": ("the RMSE is below that of {}", "the RMSE is at most {share} above that of {}"),
    "bias": (
        "the bias is smaller in size than that of {}",
        "the bias is at most {size} larger in size than that of {}",
    ),
    "coverage": (
        "the coverage is nearer to {level} than that of {}",
        "the coverage is at most {points} points further from {level} than that of {}",
    ),
    "width": ("the mean width is below that of {}", "the mean width is at most {share} above that of {}"),
    "medae": (
        "the median absolute error is below that of {}",
        "the median absolute error is at most {share} above that of {}",
    ),
    "pitman": (
        "it is closer to the truth than {} more often than not",
        "it is closer to the truth than {} in at least {half} of the data sets",
    ),
    "power": ("the power is above that of {}", "the power is at most {points} points below that of {}"),
}


@check()
def better(
    study: Study,
    than: Study,
    measure: str = "rmse",
    *,
    margin: float = 0.0,
    level: float = 0.95,
    df: PerSize | None = None,
    paired: bool = False,
    **options: Unpack[Options],
) -> Claim:
    """Claim that a method is better than another, or with a `margin` that it is no worse by more than that.

    Replicate i of one study is paired with replicate i of the other. Cells of an `Experiment` share that data set, so
    their common noise drops out. Any other two studies work too. "rmse", "width" and "bias" are asymptotic, and
    the rest exact.

    Args:
        measure: "rmse", "medae" (the median absolute error) or "width", whose ratio is judged and whose margin is a
            share; "bias", by its size and in the estimate's units; "coverage", by its distance from `level`; "power",
            of a test at 1 - `level`; or "pitman", the share of data sets in which it is the closer to the truth.
        df: The degrees of freedom of intervals that are built from `se`. By default they are normal.
        paired: For finished results, your word that row i of both comes from the same data set. Without it each has an
            interval of its own, which is wider, and holds in any order.
    """
    if not isinstance(than, Study):
        raise UsageError(f"than= must be a Study, such as experiment.study(method, ...), not a {type(than).__name__}.")
    measure = one_of("measure", measure, tuple(_CLAIMS))
    margin = not_negative("margin", margin)
    nominal = fraction("level", level)
    is_counted = measure in ("coverage", "power", "pitman")
    if is_counted and margin >= 1:
        raise UsageError(f"For the {measure}, margin is a probability below 1. For 5 points, give 0.05.")

    is_paired = true_or_false("paired", paired) or not (study.kind.is_finished or than.kind.is_finished)
    if measure == "pitman" and not is_paired:
        raise UsageError(
            "Pitman's closeness compares two estimates from one data set. If row i is that, give paired=True."
        )

    def look(look_level: float, *samples: Sample) -> Look:
        found = compared(look_level, *samples)
        if is_counted or measure == "medae" or not any(each.failed for each in samples):
            return found
        return replace(found, detail="where both succeed" if is_paired else "where each succeeds")

    def compared(look_level: float, *samples: Sample) -> Look:
        trials = samples[0].replicates, samples[1].replicates
        if is_paired:
            if trials[0] != trials[1]:
                raise UsageError(f"paired=True needs as many rows in both, not {trials[0]:,} and {trials[1]:,}.")
            samples = tuple(_kept(each, samples[0].intact & samples[1].intact) for each in samples)
        if min(len(next(iter(each.fields.values()))) for each in samples) < 2:
            return Look([], advice="The two methods hardly ever succeed on the same data set.")
        first, second = samples
        terms = look_level, margin, is_paired

        def limits(sample: Sample) -> tuple[Floats, Floats]:
            found = limits_of(sample.fields, nominal, degrees_of_freedom(sample, df))
            if not found:
                raise UsageError(f"To compare the {measure}, both methods must return 'se', or 'lower' and 'upper'.")
            return found

        if measure == "rmse":
            return _comparisons.ratio("RMSEs", np.square(first.error), np.square(second.error), 0.5, *terms)
        if measure == "medae":
            return _comparisons.median_error(np.abs(first.error), np.abs(second.error), trials, look_level, margin)
        if measure == "pitman":
            failed = trials[0] - len(first.estimate)
            return _comparisons.closeness(np.abs(first.error), np.abs(second.error), failed, look_level, margin)
        if measure == "width":
            widths = [upper - lower for lower, upper in map(limits, (first, second))]
            return _comparisons.ratio("mean widths", widths[0], widths[1], 1.0, *terms)
        if measure == "bias":
            return _comparisons.bias(first.error, second.error, *terms)
        if measure == "coverage":
            covers = [~misses(limits(each), each.truth, each.rounding) for each in (first, second)]
            return _comparisons.coverage(covers[0], covers[1], trials, nominal, *terms)
        rejects = [
            rejections(each.fields, nominal, degrees_of_freedom(each, df), each.rounding) for each in (first, second)
        ]
        if rejects[0] is None or rejects[1] is None:
            raise UsageError("To compare the power, both methods must return 'pvalue', 'se', or 'lower' and 'upper'.")
        if any("pvalue" not in each and _is_null(each) for each in (first, second)):
            raise UsageError(
                "The truth is 0 here, so each rejection is a false alarm. Compare the power in a condition with an "
                "effect, and use rejection_rate or coverage for this one."
            )
        return _comparisons.power(rejects[0], rejects[1], trials, *terms)

    def claim(allowed: float) -> str:
        words = {"share": sentences.percent(allowed), "points": f"{100 * allowed:.6g}", "size": f"{allowed:.6g}"}
        words["half"] = sentences.percent(0.5 - allowed)
        other = _rival(study, than, study.size_at(options.get("at")))
        if measure in ("coverage", "width", "power"):
            other += sentences.with_freedom(df)
        return _CLAIMS[measure][allowed > 0].format(other, level=sentences.percent(nominal), **words)

    cost = Cost(PROBABILITY, loosest=0.5) if is_counted else Cost(None if measure == "medae" else MEAN)
    return Claim(study, "better", claim, look, margin, options, cost, against=than)


def _rival(study: Study, than: Study, size: Size) -> str:
    """The name of the second study, with whatever sets its condition apart from that of the first."""
    is_cell = "method" in than.settings and than.name.startswith(study.name.rpartition(":")[0])
    apart = [
        f"{name}={level}"
        for name, level in than.settings.items()
        if is_cell and name != "method" and study.settings.get(name) != level
    ]
    if than.sizes and size not in than.sizes:
        apart.append(sentences.at_size(than.size_at(None), than.size_name).strip())
    name = than.settings["method"] if is_cell else than.name
    return f"{name} ({', '.join(apart)})" if apart else name


def _is_null(sample: Sample) -> bool:
    return sample.stated_truth is not None and not sample.nominal_truth.any()


def _kept(sample: Sample, rows: NDArray[np.bool_]) -> Sample:
    own = rows[sample.intact]
    if own.all():
        return sample
    fields, extras = ({key: array[own] for key, array in each.items()} for each in (sample.fields, sample.extras))
    return replace(sample, fields=fields, extras=extras)
