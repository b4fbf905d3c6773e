"""Pins a study, and judges a study against its pin."""

import base64
import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from esseen import context, intervals
from esseen.arguments import Floats
from esseen.intervals import Interval
from esseen.regression.aspects import ASPECTS, OF_ESTIMATORS, OF_SAMPLERS
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.verdicts import screening, sentences
from esseen.verdicts.finding import Finding
from esseen.verdicts.judging import judge
from esseen.verdicts.measure import Look, Measure
from esseen.verdicts.options import ALPHA

Pin = dict[str, Any]

_PINNED, _PAIRED, _MOST_PAIRED_COMPONENTS, _MOST_COMPONENTS = 2**18, 2**13, 3, 100
_GRID = np.linspace(0.01, 0.99, 99)
_LAW_TOLERANCE, _MISS_TOLERANCE = 0.02, 0.25
# The baseline's own intervals spend this share of alpha, once.
_BASELINE_SHARE = 0.25


def pin(study: Study) -> Pin:
    """What later runs need of the study at its largest size, or {"unpinned": why}."""
    size, source = study.size_at(None), study.source
    wanted, limit = min(_PINNED, study.max_replicates or _PINNED), context.current().time_limit or study.time_limit
    deadline, count = time.monotonic() + (limit or math.inf), min(1024, wanted)
    while True:
        source.extend(size, count, deadline)
        sample = study.draw(max(min(count, source.stores[size].count), 1), size)
        if sample.failed == sample.replicates or (sample.failed and not study.failure_rate):
            return {"unpinned": screening.breakage(study, sample)}
        if repeated := screening.repetition(study, sample):
            return {"unpinned": repeated}
        if sample.dimension > _MOST_COMPONENTS or not (
            "estimate" in sample or "pvalue" in sample or _misses(sample) is not None
        ):
            return {"unpinned": f"it has nothing to compare, or more than {_MOST_COMPONENTS} components"}
        if count == wanted or sample.replicates != count:
            break
        count = min(2 * count, wanted)
    # A later run must fit its own interval and noise beside the baseline's, and can draw more only if nothing caps it.
    room = 2.3 if sample.replicates == _PINNED and not study.max_replicates else 3.2
    level = ALPHA * _BASELINE_SHARE / (4 * sample.dimension)
    components = [_pin_component(each, level, room) for each in sample.components()]
    return {"size": size, "replicates": sample.replicates, "components": components}


def _values(sample: Sample) -> Floats | None:
    if "estimate" in sample:
        return sample.estimate if sample.stated_truth is None else sample.error
    return sample.fields.get("pvalue")


def _misses(sample: Sample) -> Any:
    """Whether each interval misses the truth; from `se`, the 95% one. None if the study has no intervals."""
    if sample.stated_truth is None:
        return None
    if "lower" in sample or "upper" in sample:
        return (sample.fields.get("lower", -np.inf) > sample.truth) | (
            sample.fields.get("upper", np.inf) < sample.truth
        )
    return (
        np.abs(sample.error) > special.ndtri(0.975) * sample["se"] if "se" in sample and "estimate" in sample else None
    )


def _pin_component(sample: Sample, level: float, room: float) -> Pin:
    values, misses = _values(sample), _misses(sample)
    pinned: Pin = {"estimator": sample.stated_truth is not None and "estimate" in sample, "aspects": {}, "paired": {}}
    if values is not None:
        spread = float(np.sqrt(np.mean(values**2)) if pinned["estimator"] else values.std())
        pinned["unit"] = spread if 0 < spread < math.inf else 1.0
        aspects = OF_ESTIMATORS if pinned["estimator"] else OF_SAMPLERS
        for key, aspect in aspects.items():
            interval = aspect.interval(values / pinned["unit"], level)
            if not interval.withheld:
                needed = room * (interval.upper - interval.estimate)
                pinned["aspects"][key] = _stored(
                    interval, aspect.tolerance, math.expm1(needed) if aspect.ratio else needed
                )
        # Where moments cannot be trusted, the law stands in for them.
        if not pinned["estimator"] or len(pinned["aspects"]) < len(aspects):
            # Halfway between values, so that an atom stays on one side of its point even if its last bits change.
            distinct = np.unique(values)
            places = np.unique(distinct.searchsorted(np.quantile(values, _GRID, method="lower")))
            grid = (
                distinct[places] + np.append(distinct, distinct[-1] + 1e-9 * (abs(distinct[-1]) or 1))[places + 1]
            ) / 2
            grid = np.append(distinct[0] - 1e-9 * (abs(distinct[0]) or 1), grid)
            margin, shares = intervals.dkw_margin(len(values), level), _shares(values, grid).tolist()
            pinned["law"] = {
                "grid": grid.tolist(),
                "shares": shares,
                "margin": margin,
                "tolerance": _supported(_LAW_TOLERANCE, room * margin),
            }
    if misses is not None:
        interval = intervals.clopper_pearson(int(misses.sum()), len(misses), level)
        pinned["misses"] = _stored(
            interval, _MISS_TOLERANCE * max(interval.estimate, 0.01), room * (interval.upper - interval.estimate)
        )
    if sample.dimension <= _MOST_PAIRED_COMPONENTS and not sample.failed:
        for name, array, kind in [("values", values, "<f8"), ("misses", misses, "?")]:
            if array is not None:
                pinned["paired"][name] = base64.b64encode(array[:_PAIRED].astype(kind).tobytes()).decode()
    return pinned


def _supported(default: float, needed: float) -> float:
    return default if needed <= default else sentences.rounded_up(needed)


def _stored(interval: Interval, default: float, needed: float) -> Pin:
    return {
        "estimate": interval.estimate,
        "lower": interval.lower,
        "upper": interval.upper,
        "tolerance": _supported(default, needed),
    }


def _shares(values: Floats, grid: Any) -> Floats:
    return np.asarray(np.sort(values).searchsorted(grid, "right") / len(values))


def mismatch(study: Study, pinned: Pin) -> str:
    """Why the study cannot be compared with its pin, or nothing."""
    if pinned["size"] not in (study.sizes or [None]):
        return f"it was pinned at size {pinned['size']}, which it no longer has"
    sample, first = study.draw(2, pinned["size"]), pinned["components"][0]
    if not sample.fields:
        return ""
    estimator = sample.stated_truth is not None and "estimate" in sample
    same = (sample.dimension, estimator) == (len(pinned["components"]), first["estimator"])
    if not same or ("unit" in first and _values(sample) is None) or ("misses" in first and _misses(sample) is None):
        return "its truth, its fields or its number of components has changed"
    return ""


def compare(study: Study, pinned: Pin) -> Finding:
    def look(level: float, sample: Sample) -> Look:
        old = pinned["components"][sample.component or 0]
        # Each change has a paired and an unpaired interval, and takes what they have in common.
        level *= (1 - _BASELINE_SHARE) / (2 * (len(old["aspects"]) + ("law" in old) + ("misses" in old)))
        values, measures = _values(sample), []
        if values is not None and "unit" in old:
            new, before = _pairs(sample, old, "values", values)
            measures += [
                _moment_change(key, stored, values, new, before, old["unit"], level)
                for key, stored in old["aspects"].items()
            ]
            measures += [_law_change(old["law"], values, new, before, level)] if "law" in old else []
        if "misses" in old:
            misses = _misses(sample)
            measures.append(_miss_change(old["misses"], misses, *_pairs(sample, old, "misses", misses), level))
        return Look(measures)

    claim = f"it is {'no worse than' if pinned['components'][0]['estimator'] else 'the same as'} its baseline"
    reason = f"The defaults, or where wider what the baseline's {pinned['replicates']:,} replicates support."
    tolerance = next((each["tolerance"] for each in pinned["components"][0]["aspects"].values()), _LAW_TOLERANCE)
    return judge(
        study,
        "baseline",
        claim,
        look,
        tolerance=tolerance,
        at=pinned["size"],
        label="1",
        reason=reason,
        max_replicates=study.max_replicates,
        time_limit=study.time_limit,
    )


def _pairs(sample: Sample, old: Pin, name: str, new: Any) -> tuple[Any, Any]:
    stored = "" if sample.failed else old["paired"].get(name, "")
    before = np.frombuffer(base64.b64decode(stored), "<f8" if name == "values" else "?")[: len(new)]
    return new[: len(before)], before


def _change(new: Interval, stored: Pin, paired: tuple[float, float]) -> Interval:
    return _within(
        replace(
            new,
            estimate=new.estimate - stored["estimate"],
            lower=new.lower - stored["upper"],
            upper=new.upper - stored["lower"],
        ),
        paired,
    )


def _within(interval: Interval, paired: tuple[float, float]) -> Interval:
    lower, upper = max(interval.lower, paired[0]), min(interval.upper, paired[1])
    if interval.withheld or lower > upper:
        return replace(interval, rough=None)
    return replace(interval, estimate=min(max(interval.estimate, lower), upper), lower=lower, upper=upper)


def _moment_change(
    key: str, stored: Pin, values: Floats, new: Floats, before: Floats, unit: float, level: float
) -> Measure:
    aspect, tolerance = ASPECTS[key], stored["tolerance"]
    paired = aspect.paired(new / unit, before / unit, level) if len(before) > 1 else (-math.inf, math.inf)
    change = _change(aspect.interval(values / unit, level), stored, paired)
    if aspect.ratio:
        change = change.map(lambda log: math.exp(min(log, 700)))
    lowest = -math.inf if aspect.only_worse else 1 / (1 + tolerance) if aspect.ratio else -tolerance
    return Measure(aspect.name, change, lowest, aspect.ratio + tolerance, per_tolerance=None)


def _miss_change(stored: Pin, misses: Any, new: Any, before: Any, level: float) -> Measure:
    gained, lost = (
        intervals.clopper_pearson(int(only.sum()), len(only), level / 2) for only in (new & ~before, before & ~new)
    )
    change = _change(
        intervals.clopper_pearson(int(misses.sum()), len(misses), level),
        stored,
        (gained.lower - lost.upper, gained.upper - lost.lower),
    )
    return Measure("the loss of coverage", change, at_most=stored["tolerance"], per_tolerance=None)


def _law_change(law: Pin, values: Floats, new: Floats, before: Floats, level: float) -> Measure:
    grid = np.array(law["grid"])
    gap = float(np.abs(_shares(values, grid) - law["shares"]).max())
    crossings = int(((new[:, None] <= grid) != (before[:, None] <= grid)).sum(axis=0).max())
    paired = intervals.clopper_pearson(crossings, len(new), level / len(grid)).upper
    interval = _within(intervals.dkw(gap, law["margin"] + intervals.dkw_margin(len(values), level)), (0.0, paired))
    return Measure("the distance to the baseline's law", interval, at_most=law["tolerance"], per_tolerance=None)
