"""What `rate` and `order` share: a slope of log error on log size, over a window fixed before any data are seen."""

from collections.abc import Callable, Sequence

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.intervals import Interval
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.studies.sample import Sample
from esseen.studies.screens.screening import is_sorted
from esseen.studies.study import Study

# A 16-fold range, with room for sizes such as 64 and 1025. Smaller sizes add curvature, a bias that no M cures.
_WINDOW = 16.5
LAST_SLOPE_SHARE = 1 / 16
"""Of each level, for the slope between the last two sizes."""


def window(sizes: Sequence[float]) -> list[float]:
    return [size for size in sizes[:-2] if size * _WINDOW >= sizes[-1]] + list(sizes[-2:])


def weights(sizes: Sequence[float]) -> Floats:
    """Least squares: the slope is the sum of these times the log errors."""
    centred = np.log(sizes) - np.log(sizes).mean()
    return np.asarray(centred / np.square(centred).sum())


def is_rounding(sample: Sample) -> bool:
    """Whether all errors lie in the last quarter of the truth's bits, which long arithmetic may spoil.

    For a truth of 0, those are the bits of the largest component beside it.
    """
    size = np.abs(sample.truth).min() or np.abs((sample.whole or sample).estimate).max()
    return bool(np.abs(sample.error).max() <= 2 ** (-0.75 * max(sample.rounding.bits, 24)) * size)


def refusal(samples: Sequence[Sample]) -> Look | None:
    for sample in samples:
        if is_rounding(sample):
            advice = (
                f"The errors at size {sample.size:g} are zero or at rounding level, so they have no rate. Use close."
            )
            return Look([], advice=advice, hopeless=True)
    return None


def norm_slope(
    study: Study, samples: Sequence[Sample], slope_weights: Floats, p: float, level: float
) -> tuple[Interval, list[float]]:
    """The slope of the log of the norms (mean |e|^p)^(1/p), and those norms.

    A replicate's influence is summed over the sizes, which carries the correlation between them. Where rows are not
    known to belong together, the influences are summed in sorted order, which gives the widest interval of any pairing.
    """
    norms = []
    influences = np.zeros((len(samples), samples[0].replicates))
    for sample, weight, influence in zip(samples, slope_weights, influences, strict=True):
        unit, powers = _powers(sample, p)
        moment = powers.mean()
        norms.append(unit * float(moment) ** (1 / p))
        influence[sample.intact] = weight / p * (powers / moment - 1) * (sample.replicates / len(powers))
    if not _are_paired(study, samples):
        influences.sort(axis=1)
    return intervals.widened_student(influences.sum(axis=0), level, float(slope_weights @ np.log(norms))), norms


def still_falling(
    sizes: Sequence[float], errors: Sequence[float], slowest: float, last_slope: Callable[[Floats], Interval]
) -> dict[str, Measure]:
    """The side claim that the error has no floor, which a steep start would hide from a fitted slope.

    Between the last two sizes the slope must be at least half as steep as the `slowest` that the claim allows.
    `last_slope` gives its interval from the weights of those two, and is called only if the errors point that way.
    """
    if len(sizes) < 3 or slowest >= 0 or errors[-1] <= errors[-2] * (sizes[-1] / sizes[-2]) ** (slowest / 2):
        return {}
    words = f"the error still falls from size {sizes[-2]:g} to {sizes[-1]:g}, at half the claimed rate or more"
    interval = last_slope(weights(sizes[-2:]))
    return {words: Measure("the slope between those sizes", interval, at_most=slowest / 2)}


def _are_paired(study: Study, samples: Sequence[Sample]) -> bool:
    """Finished results that were sorted at each size by itself have lost their rows."""
    were_sorted_apart = study.kind.is_finished and sum(is_sorted(each.columns.values()) for each in samples) > 1
    return study.kind.sizes_are_paired and not were_sorted_apart


def norm_with_noise(sample: Sample, p: float) -> Interval:
    unit, powers = _powers(sample, p)
    return with_noise(powers).map(lambda moment: unit * moment ** (1 / p))


def with_noise(values: Floats) -> Interval:
    """|mean| and two standard errors, for a figure. No verdict rests on it."""
    size = abs(float(values.mean()))
    noise = 2 * float(values.std()) / len(values) ** 0.5
    return Interval(size, max(size - noise, 0.0), size + noise, "two standard errors", exact=False)


def _powers(sample: Sample, p: float) -> tuple[float, Floats]:
    """|e|^p in units of the largest error, which cannot overflow."""
    sizes = np.abs(sample.error)
    unit = float(sizes.max())
    return unit, (sizes / unit) ** p


def local_slopes(sizes: Sequence[float], errors: Sequence[float]) -> str:
    if len(sizes) < 3 or min(errors) <= 0:
        return ""
    slopes = np.diff(np.log(errors)) / np.diff(np.log(sizes))
    return f"Slopes between neighbouring sizes: {', '.join(f'{slope:.3f}' for slope in slopes)}."


def slope_figure(
    sizes: Sequence[float], errors: Sequence[Interval], claimed: Callable[[float], float], tolerance: float, name: str
) -> Figure:
    """The claimed curve passes through the centre of the measured points, since a rate says nothing of the constant."""
    estimates = np.array([error.estimate for error in errors])
    shape = np.array([claimed(size) for size in sizes])
    through_centre = shape * np.exp(np.log(np.maximum(estimates, 1e-300) / shape).mean())
    columns = {
        "size": sizes,
        "error": estimates,
        "lower": [e.lower for e in errors],
        "upper": [e.upper for e in errors],
    }
    return Figure("rate", {**columns, "claimed": through_centre}, {"tolerance": tolerance, "name": name})
