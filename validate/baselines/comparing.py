"""Judges a study against its pin, and says where the two do not fit."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from esseen.baselines.guards import kinds
from esseen.baselines.mixing import journeys_of, starts_and_ends
from esseen.baselines.pins import Pin, SizeFigures, SizePin, series_name
from esseen.baselines.series import SeriesByName, is_estimator, names_of, paired, series_of, truth_of
from esseen.checks.judging.finding import Finding
from esseen.checks.own import judge
from esseen.stats import sentences
from esseen.stats.measure import Look
from esseen.stats.stopping import ALPHA, CAP
from esseen.studies.sample import Sample, Size
from esseen.studies.study import Study

# A truth that is computed may differ in its last digits. This share of the RMSE is a fiftieth of the bias allowed.
_SAME_TRUTH = 1e-3
_FEWEST_ALLOWED = 2**15
# Most other studies differ in the first replicate. Discrete ones take more to tell apart.
_REPLICATES_TRIED = (1, 32)
_STORED_ROUNDING = 1e-6
_NO_NAMES = "the names of the components (it has none, and matches them by place)"


def _glimpse(study: Study, size: Size) -> Sample:
    """Enough replicates to show their form, unless nearly all of them raise."""
    sample = study.sample(2, size)
    return sample if sample.fields else study.sample(64, size)


def mismatch(study: Study, pin: Pin) -> str:
    """Why the study cannot be compared with its pin, or nothing."""
    with study.in_use():
        for old in pin.sizes:
            if old.size not in study.all_sizes:
                return f"it was pinned{sentences.at_size(old.size) or ' with no size'}, and its sizes have changed"
            changed = _changed_form(study, _glimpse(study, old.size), old)
            if changed:
                return changed
    return ""


def _changed_form(study: Study, sample: Sample, old: SizePin) -> str:
    """How the replicates differ in form from the pinned ones, or nothing.

    Replicates that all broke have no form, and are left for the comparison to fail.
    """
    if old.steps and study.kind.chain is None:
        return "it is no longer a chain"
    if not sample.fields:
        return ""
    if sample.dimension != old.dimension:
        return f"its number of components has changed from {old.dimension} to {sample.dimension}"
    if old.names and not _same_names(names_of(sample), old.names):
        before, after = (", ".join(each) or "none" for each in (old.names, names_of(sample)))
        return f"the names of its components have changed from {before} to {after}"
    truth = truth_of(sample, old)
    if old.truth is not None and not _same_truth(truth, old.truth, old):
        before, after = (", ".join(f"{value:.8g}" for value in each) or "none" for each in (old.truth, truth))
        return f"its truth{sentences.at_size(old.size)} has changed from {before} to {after}"
    lost = [field for field in old.fields or () if field not in sample]
    if lost:
        return f"its fields have changed: it no longer returns {', '.join(lost)}"
    needed = {name for guard in old.guards for name in kinds.names_read(guard)}
    if old.fields is None and (is_estimator(sample) != old.estimator or needed - series_of(study, sample).keys()):
        return "its truth or its fields have changed"
    return ""


def _same_names(new: tuple[str, ...], old: tuple[str, ...]) -> bool:
    """Whether the names agree. Their order counts only if a name stands twice, as it may in a pandas Series."""
    return new == old or (set(new) == set(old) and len(set(old)) == len(old))


def _same_truth(new: tuple[float, ...], before: tuple[float, ...], old: SizePin) -> bool:
    rmse = {guard.components[0]: guard.unit for guard in old.guards if guard.kind == "rmse"}
    return len(new) == len(before) and all(
        math.isclose(value, before[index], abs_tol=_SAME_TRUTH * rmse.get(index, 0)) for index, value in enumerate(new)
    )


def lacks(study: Study, pin: Pin) -> tuple[str, ...]:
    """What the study has, and its pin does not guard."""
    old = pin.sizes[-1]
    with study.in_use():
        sample = _glimpse(study, old.size)
    series = series_of(study, sample)
    has = {name for name in ("values", "misses", "widths", "pvalues") if series_name(name, 0) in series}
    could_be_guarded = {
        "the estimate": "estimate" in sample,
        "the coverage": "misses" in has,
        "the intervals' width": "widths" in has,
        "the p-values": "pvalues" in has,
        "the range": "values" in has and not is_estimator(sample),
        "the largest errors": is_estimator(sample),
        "the dependence between components": "values" in has and sample.dimension > 1,
        "the loss of an interval's end": "lower" in sample and "upper" in sample and old.open_ends is None,
        "the mixing": study.kind.chain is not None,
    }
    guarded = {kinds.KINDS[guard.kind].topic for guard in old.guards}
    sizes = [f"size {size:g}" for size in study.sizes or () if all(size != each.size for each in pin.sizes)]
    unguarded = [topic for topic, applies in could_be_guarded.items() if applies and topic not in guarded]
    if sample.form.is_named and not old.names:
        unguarded.append(_NO_NAMES)
    return (*sizes, *unguarded)


def gives_stored_replicates(study: Study, pin: Pin) -> bool:
    """Whether the study, on the streams and the seed of the pin, begins with the replicates that the pin stores."""
    old = pin.sizes[-1]
    if not old.stored or mismatch(study, pin):
        return False
    twin = study.on_streams(pin.streams, study.seed if pin.seed is None else pin.seed)
    with twin.in_use([old.size]):
        return all(_is_stored(twin, twin.sample(count, old.size), old) for count in _REPLICATES_TRIED)


def _is_stored(study: Study, sample: Sample, old: SizePin) -> bool:
    if sample.failed or _changed_form(study, sample, old):
        return False
    new, stored = paired(series_of(study, sample, old), old.stored)
    return all(np.allclose(new[name], stored[name], rtol=_STORED_ROUNDING, atol=0) for name in stored)


class Comparison(NamedTuple):
    """The finding at one size, and the figures of the replicates that it rests on."""

    finding: Finding
    seen: SizeFigures


def compare(study: Study, pin: Pin, label: str = "1") -> list[Comparison]:
    """Make a claim at each size of the pin, so that each draws only what it needs. They share one alpha."""
    comparisons = []
    with study.in_use():
        for old in pin.sizes:
            label_at_size = label if old is pin.sizes[-1] else f"{label} at {old.size:g}"
            comparisons.append(_compare(study, old, ALPHA / len(pin.sizes), label_at_size))
    return comparisons


def _compare(study: Study, old: SizePin, alpha: float, label: str) -> Comparison:
    glimpse = _glimpse(study, old.size)
    journeys = journeys_of(study, glimpse, old.steps) if old.steps else None
    # A pin with no names is matched by place, and its findings borrow the study's.
    named = replace(old, names=old.names or names_of(glimpse))
    latest: SeriesByName = {}

    def look(level: float, sample: Sample, travelled: Sample | None = None) -> Look:
        series = series_of(study, sample, old)
        # Finished rows may be in any order, and a failed replicate would shift all later ones against their partners.
        pairs = paired(series, {} if study.kind.is_finished or sample.failed else old.stored)
        if travelled:
            series |= starts_and_ends(travelled, sample, old)
        latest.update(series)
        # Above alpha a look only tells a fixed effort whether to go on, and a false lead costs no more than replicates.
        seeks_a_lead = level > alpha and not study.kind.is_finished
        level *= 1 / old.dimension if seeks_a_lead else (1 - kinds.BASELINE_SHARE) / len(old.guards)
        return Look([kinds.measure(guard, series, pairs, named, level) for guard in old.guards])

    reason = f"The defaults, or where wider what the baseline's {old.replicates:,} replicates support."
    if named.names != (old.names or ()):
        reason += " The pin has no names, so components are matched by place."
    # The pin has the same truth, so the error of that drops out.
    finding = judge(
        study.with_exact_truth(),
        "baseline",
        f"{kinds.promise(old.guards)}, compared with its baseline",
        look,
        tolerance=old.guards[0].tolerance,
        against=journeys,
        joint=True,
        # Beyond this the baseline's own error is nearly all that is left, and a fixed effort has had room to go on.
        cap=min(max(8 * old.replicates, 8 * (study.run.replicates or 0), _FEWEST_ALLOWED), CAP),
        at=old.size,
        alpha=alpha,
        label=label,
        reason=reason,
    )
    figures = kinds.figures_of(latest, old.guards, old.dimension, old.names) if latest else {}
    return Comparison(finding, SizeFigures(old.size, finding.replicates, figures, finding.verdict))
