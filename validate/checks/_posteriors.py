"""The looks of `uniformity` at a `Study.posterior`: do true values rank as the draws of a second fit do?"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from esseen import intervals
from esseen.arguments import Floats
from esseen.checks._shared import distance_measure
from esseen.checks.laws.figures import gap_figure, shape_figure
from esseen.checks.laws.strictness import Strictness
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.rivals import CUTS, Rivalry
from esseen.studies.sample import Sample
from esseen.studies.subjects.posteriors import LIKELIHOOD, RIVALS, Ranks

# About what 8 independent draws in a long chain give. Ranks among fewer hardly see the width of a posterior.
_MOST_UNEVEN = 1 / 8
# Draws that depend on each other too much for a pass can still be refuted.
_TRIED_WHEN_SHORT = 512
# By then a verdict waits no longer for a proof that they do.
_LONGEST_DOUBT = 2**15
# Where the true value ranks tells the opposite of the posterior.
_POSTERIORS = {
    "shifted up": "the posterior draws are too low",
    "shifted down": "the posterior draws are too high",
    "too wide": "the posterior is too narrow",
    "too narrow": "the posterior is too wide",
    "too heavy in the tails": "the posterior's tails are too light",
    "too light in the tails": "the posterior's tails are too heavy",
}
_NO_LIKELIHOOD = "A fit that ignores the data and returns the prior passes too. Give log_likelihood= to see that."


@dataclass
class Calibration:
    """If `conservative`, only too many low ranks count against the claim."""

    posterior: Ranks
    strictness: Strictness
    conservative: bool
    _latest: dict[int, tuple[int, Rivalry]] = field(default_factory=dict)

    def claim(self, tolerance: float) -> str:
        nearness = f"at most {tolerance:g} above" if self.conservative else f"within {tolerance:g} of"
        return f"the CDF of the true values' ranks is everywhere {nearness} that of a second fit's draws"

    def look(self, level: float, sample: Sample) -> Look:
        component = sample.component or 0
        assert sample.control is not None
        rivals = sample.control[:, component * RIVALS :][:, :RIVALS] + 0.5
        if self._latest.get(component, (0,))[0] != sample.replicates:
            rivalry = Rivalry(sample.estimate, rivals, sample.failed, self.conservative)
            self._latest[component] = sample.replicates, rivalry
        rivalry = self._latest[component][1]
        bounds = 2 * self.strictness.shares
        distance = rivalry.distance(level / bounds)

        sides = {}
        if self.strictness.strict:
            exact = self.strictness.pvalue(rivalry.log_evidence(), sample.dimension)
            if exact.verdict == "fail":
                exact = replace(exact, told=_told(rivalry, sample, rivals))
            sides = {"the posterior is calibrated": exact}

        def figure() -> Figure:
            if not self.strictness.strict:
                return gap_figure(*rivalry.gaps, distance.upper - distance.estimate, self.strictness.tolerance, "rank")
            return shape_figure(_cdf(rivals), _cdf(sample.estimate) * len(rivals), "rank")

        found = Look(
            [distance_measure(distance, self.strictness.tolerance)],
            figure,
            remark=_NO_LIKELIHOOD if self.posterior.log_likelihood is None else "",
            detail=_among(self.posterior.draws),
            side_claims=sides,
            bounds=bounds,
        )
        return _unless_too_short(found, level / bounds, rivals, sample.names[component])


def posterior_with_ranks(shape: str) -> str:
    """What is wrong with a posterior whose true values have ranks of this shape."""
    return _POSTERIORS.get(shape, "the posterior is skewed")


def _among(draws: int) -> str:
    if draws == 1:
        return "among 1 draw"
    return f"among {draws:,} draws" if draws else ""


def _cdf(shares: Floats) -> Floats:
    """At the `CUTS`."""
    return np.asarray(np.r_[0, np.sort(shares, axis=None).searchsorted(CUTS[1:-1], "right") / shares.size, 1])


def _unless_too_short(found: Look, level: float, rivals: Floats, name: str) -> Look:
    """The draws of one fit rank uniformly among those of another if they are independent, right or wrong."""
    uneven = float(np.abs(_cdf(rivals) - CUTS).max())
    if uneven <= _MOST_UNEVEN:
        return found
    obstacle = (
        f"two fits to the same data disagree on {name}: the ranks of one's draws among the other's are "
        f"{uneven:.2f} from uniform, where {_MOST_UNEVEN:g} is allowed. Run the sampler for longer"
    )
    count = len(rivals)
    if uneven - intervals.dkw_margin(count, level / len(CUTS)) > _MOST_UNEVEN or count >= _LONGEST_DOUBT:
        return replace(found, obstacle=obstacle, hopeless=count >= _TRIED_WHEN_SHORT)
    # It may be chance. A measure with no interval lets a fixed effort go on, where an obstacle would end it.
    why = f"It seems that {obstacle}."
    interval = intervals.Interval(uneven, -math.inf, math.inf, "Hoeffding", withheld=why, needs=2 * count)
    doubt = Measure("the disagreement of two fits", interval, at_most=_MOST_UNEVEN)
    return replace(found, measures=[*found.measures, doubt])


def _told(rivalry: Rivalry, sample: Sample, rivals: Floats) -> str:
    low, high = rivalry.most_telling()
    count = np.count_nonzero((low < sample.estimate) & (sample.estimate <= high))
    due = np.count_nonzero((low < rivals) & (rivals <= high)) / RIVALS
    where = f"between {low:.4g} and {high:.4g}"
    if due > len(rivals) / 2:
        count = len(rivals) - count
        due = len(rivals) - due
        where = f"outside {low:.4g} to {high:.4g}" if low else f"above {high:.4g}"
    elif not low:
        where = f"below {high:.4g}"
    counted = f"the true value ranks {where} in {count:,}, where {sentences.expected(due)}"
    shape = rivalry.shape()
    if not shape:
        return counted
    if sample.names[sample.component or 0] == LIKELIHOOD:
        return f"the ranks are {shape}; {counted}"
    return f"{posterior_with_ranks(shape)}; {counted}"
