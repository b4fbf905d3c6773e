"""Does a sampler have the stated law?"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats
from esseen.checks._runs import about_draws
from esseen.checks.entry import check
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.options import Options
from esseen.checks.laws import over_runs
from esseen.checks.laws.marginals import Marginals
from esseen.checks.laws.outcomes import Outcomes
from esseen.checks.laws.reading import (
    HAS_ITS_SUPPORT,
    LogDensity,
    joint_sampler,
    listed_outcomes,
    marginals_of,
    name_of,
)
from esseen.checks.laws.strictness import Strictness
from esseen.checks.laws.two_samples import TwoSamples
from esseen.errors import UsageError
from esseen.stats.measure import Look, Words
from esseen.stats.planning import DISTANCE, TWO_SAMPLES
from esseen.stats.stopping import LARGE_CAP
from esseen.studies import kinds
from esseen.studies.sample import Sample
from esseen.studies.study import Study

_DEFAULT_TOLERANCE = 0.005
_REFERENCE_BLOCK = 512
# The replicates that the arcsine distance takes, over those of the Kolmogorov distance.
_TAILS = 1.15


@check(DISTANCE)
def distribution(
    study: Study,
    law: Any = None,
    *,
    logpdf: Callable[[Floats], ArrayLike] | None = None,
    support: tuple[float, float] | None = None,
    tolerance: float | None = None,
    strict: bool | None = None,
    **options: Unpack[Options],
) -> Claim:
    """Claim that the estimate has the law `law`, and that no draw lies outside its support. Exact.

    Without `tolerance` any proved difference refutes the claim, and a pass certifies that the arcsine distance,
    sup |asin sqrt(F) - asin sqrt(G)|, is at most 0.005. With it, the claim is that the Kolmogorov distance is at most
    that. Against a study or a joint law the distance is always Kolmogorov's, for each component, and a pass also
    certifies some probabilities of each two components. For runs and stored chains it is Kolmogorov's too, by default
    0.02.

    For a mapping whose outcomes are not numbers, a pass is about their CDF in the order given. A library's law with
    atoms other than whole numbers is compared with its own sampler. Angles from `vonmises` may lie in any turn. Against
    another study, sets, tuples and data classes are matched by their contents, and other objects by their `repr`.

    Args:
        law: A scipy.stats law; an object with `cdf` or `log_prob`; a CDF that takes an array; a mapping from outcomes
            to probabilities; or another study. For the marginals alone, a list of laws or a mapping from names to laws.
        logpdf: In place of `law`, the log density of a number, up to a constant. It takes an array.
        support: The lowest and highest value, for `logpdf` or a bare CDF.
        strict: Any proved difference refutes the claim, however small. The default without a `tolerance`, but for runs.
    """
    default = over_runs.TOLERANCE if study.kind.gives_runs else _DEFAULT_TOLERANCE
    strictness = Strictness.of(tolerance, default, strict, options, study)
    if (law is None) == (logpdf is None):
        raise UsageError("distribution needs a law, or logpdf= in its place, and not both.")
    limits = None if support is None else _limits(support)
    if limits and (isinstance(law, Study | Mapping) or joint_sampler(law)):
        raise UsageError(HAS_ITS_SUPPORT)
    sampler = joint_sampler(law)
    if study.kind.gives_runs and (sampler or isinstance(law, Study)):
        raise UsageError(
            "Runs and chains are compared with a law for each component. Give those as a list or a mapping, or judge "
            "the joint law with stationary(study, law.logpdf)."
        )
    if sampler:
        draws = replace(kinds.called(sampler, _REFERENCE_BLOCK), is_independent=True)
        name = f"the sampler of {name_of(law)}"
        return _against_draws(study, study.companion(draws), name, strictness, options, is_private=True)
    if isinstance(law, Study):
        return _against_draws(study, law, law.name, strictness, options, is_private=False)
    table = listed_outcomes(law)
    if table and Outcomes(table).are_objects and not (study.kind.is_finished or study.kind.gives_runs):
        study = study.read_as(Outcomes(table).matched)
    marginals = Marginals(study, LogDensity(logpdf) if logpdf else marginals_of(law), limits, strictness)
    return about_draws(_against_a_law(study, law, marginals, options), strictness.tolerance)


def _against_a_law(study: Study, law: Any, marginals: Marginals, options: Options) -> Claim:
    table = listed_outcomes(law)
    outcomes = None if table is None else Outcomes(table)
    name = name_of(law)
    if outcomes and not outcomes.are_ordered:
        name += ", with the outcomes in the order given"
    if marginals.in_tails:
        name += ", and nearer in the tails"
    cost = marginals.strictness.cost(factor=_TAILS if marginals.in_tails else 1.0)
    is_joint = bool(outcomes and outcomes.are_tuples)
    look: Callable[[float, Sample], Look] = marginals.look
    if study.kind.chains and not is_joint:
        look = _excused_together(look)
    return Claim(
        study,
        "distribution",
        _nearness_to(name),
        look,
        marginals.strictness.tolerance,
        options,
        replace(cost, cap=LARGE_CAP),
        joint=is_joint,
        reads_texts=True,
        allowances=marginals,
        glance=marginals.glance,
    )


def _excused_together(look: Callable[[float, Sample], Look]) -> Callable[[float, Sample], Look]:
    """Chains that have missed a mode are off in other components too, so what excuses one excuses all."""
    looks: dict[float, list[Look]] = {}

    def of_component(level: float, sample: Sample) -> Look:
        if level not in looks:
            looks[level] = [look(level, each) for each in (sample.whole or sample).components()]
        excuses = [
            replace(found, obstacle=f"in {name}, {found.obstacle}") if sample.dimension > 1 else found
            for name, found in zip(sample.names, looks[level], strict=True)
            if not found.measures
        ]
        return excuses[0] if excuses else looks[level][sample.component or 0]

    return of_component


def _against_draws(
    study: Study, other: Study, name: str, strictness: Strictness, options: Options, is_private: bool
) -> Claim:
    """The claim that two studies have one law. The `other` is private if this check has made it."""
    comparison = TwoSamples(study, other, strictness, f"the draws have the law of {name}", is_private)
    return Claim(
        study,
        "distribution",
        _nearness_to(name),
        comparison.look,
        strictness.tolerance,
        options,
        replace(strictness.cost(factor=TWO_SAMPLES), cap=LARGE_CAP),
        against=other,
        joint=True,
        reads_texts=True,
    )


def _nearness_to(name: str) -> Words:
    return lambda most: f"the CDF is everywhere within {most:g} of that of {name}"


def _limits(support: Any) -> tuple[float, float]:
    ends = np.asarray(support)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not ends[0] < ends[1]:
        raise UsageError(f"support must be (lowest, highest), not {support!r}. For an open end give np.inf or -np.inf.")
    return float(ends[0]), float(ends[1])
