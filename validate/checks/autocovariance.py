"""Does a stationary process have the stated autocovariance?"""

import math
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen import intervals
from esseen.arguments import finite_array, number
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.errors import UsageError
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure
from esseen.stats.planning import MEAN, Cost
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.studies.values.labels import axes_of, numbered


@check()
def autocovariance(study: Study, values: ArrayLike, *, tolerance: float = 0.05, **options: Unpack[Options]) -> Claim:
    """Claim that the autocovariance at lag k is within `tolerance` values[0] of values[k]. Asymptotic.

    A replicate is one whole chain. Its lag products are averaged about the study's truth, the mean of the process,
    because the chain's own mean would bias them. A mean that is proved to be far from the truth refutes the claim.
    """
    tolerance = number("tolerance", tolerance, above=0)
    stated = np.atleast_1d(finite_array("values", values))
    if stated.ndim != 1 or stated[0] <= 0 or axes_of(values) not in ([], [numbered(len(stated))]):
        raise UsageError("values must list the autocovariances at lags 0, 1, 2..., starting with a positive variance.")

    def look(level: float, sample: Sample) -> Look:
        length = sample.dimension
        if length < len(stated):
            raise UsageError(
                f"Lag {len(stated) - 1} needs longer chains than {length}. Return one whole chain a replicate."
            )
        chains = sample.error.reshape(-1, length) / np.sqrt(stated[0])
        measures = []
        for lag, correlation in enumerate(stated / stated[0]):
            products = np.einsum("ij,ij->i", chains[:, lag:], chains[:, : length - lag]) / (length - lag)
            interval = intervals.widened_student(products, level / (len(stated) + 1))
            name = f"the autocovariance at lag {lag} over the stated variance"
            measures.append(
                Measure(
                    name,
                    interval,
                    correlation - tolerance,
                    correlation + tolerance,
                    stated=(correlation, correlation),
                    per_tolerance=1,
                )
            )
        table = {name: [getattr(m.interval, name) for m in measures] for name in ("estimate", "lower", "upper")}
        columns = {"lag": np.arange(len(stated)), **table, "stated": stated / stated[0]}
        # An offset this large adds a quarter of the tolerance to every lag.
        most = math.sqrt(tolerance) / 2
        offset = intervals.widened_student(chains.mean(axis=1), level / (len(stated) + 1))
        centre = Measure("the mean error over the stated sd", offset, -most, most)
        return Look(
            measures,
            lambda: Figure("lags", columns, {"tolerance": tolerance}),
            side_claims={"the study's truth is the mean of the process": centre},
            bounds=2 * (len(stated) + 1),
        )

    def claim(most: float) -> str:
        lags = f"each autocovariance about the truth, up to lag {len(stated) - 1},"
        return f"{lags} is within {most * stated[0]:.6g} of the stated one"

    return Claim(study, "autocovariance", claim, look, tolerance, options, Cost(MEAN), joint=True)
