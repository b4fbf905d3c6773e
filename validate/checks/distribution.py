"""Does a sampler have the stated law?"""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from esseen.arguments import Floats
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.judge import judge, require_study
from esseen.checks.judging.options import LARGE_CAP, Options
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
from esseen.stats.measure import Look
from esseen.stats.planning import TWO_SAMPLES
from esseen.studies.study import Study

_DEFAULT_TOLERANCE = 0.005
_REFERENCE_BLOCK = 512
# The replicates that the arcsine distance takes, over those of the Kolmogorov distance.
_TAILS = 1.15


def distribution(
    study: Study,
    law: Any = None,
    *,
    logpdf: Callable[[Floats], ArrayLike] | None = None,
    support: tuple[float, float] | None = None,
    tolerance: float | None = None,
    strict: bool | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Claim that the estimate has the law `law`, and that no draw lies outside its support. Exact.

    Without `tolerance` any proved difference refutes the claim, and a pass certifies that the arcsine distance,
    sup |asin sqrt(F) - asin sqrt(G)|, is at most 0.005. With it, the claim is that the Kolmogorov distance is at most
    that. Against a study or a joint law the distance is always Kolmogorov's, for each component, and a pass also
    certifies some probabilities of each two components.

    Args:
        law: A scipy.stats law; an object with `cdf` or `log_prob`; a CDF that takes an array; a mapping from outcomes
            to probabilities; or another study. For the marginals alone, a list of laws or a mapping from names to laws.
        logpdf: In place of `law`, the log density of a number, up to a constant. It takes an array.
        support: The lowest and highest value, for `logpdf` or a bare CDF.
        strict: Any proved difference refutes the claim, however small. The default without a `tolerance`.
    """
    require_study(study, "distribution")
    strictness = Strictness.of(tolerance, _DEFAULT_TOLERANCE, strict, options)
    if (law is None) == (logpdf is None):
        raise UsageError("distribution needs a law, or logpdf= in its place, and not both.")
    limits = None if support is None else _limits(support)
    if limits and (isinstance(law, Study | Mapping) or joint_sampler(law)):
        raise UsageError(HAS_ITS_SUPPORT)
    name, other = name_of(law), law
    if sampler := joint_sampler(law):
        other = study.reference(sampler, _REFERENCE_BLOCK)
        other.source.independent_by_design, name = True, f"the sampler of {name}"
    elif isinstance(law, Study):
        name = law.name
    look: Callable[..., Look]
    settings: dict[str, Any]
    if isinstance(other, Study):
        exactly = f"the draws have the law of {name}"
        look, more = TwoSamples(study, other, strictness, exactly, reference_is_private=other is not law).look, ""
        settings = strictness.for_judge(factor=TWO_SAMPLES) | {"against": other, "joint": True}
    else:
        marginals = Marginals(study, LogDensity(logpdf) if logpdf else marginals_of(law), limits, strictness)
        outcomes = None if (table := listed_outcomes(law)) is None else Outcomes(table)
        look, more = (
            marginals.look,
            ", with the outcomes in the order given" * bool(outcomes and not outcomes.are_ordered),
        )
        more += ", and nearer in the tails" * marginals.in_tails
        settings = strictness.for_judge(factor=_TAILS if marginals.in_tails else 1.0)
        settings |= {"joint": bool(outcomes and outcomes.are_tuples), "allowances": marginals}

    def claim(most: float) -> str:
        return f"the CDF is everywhere within {most:g} of that of {name}{more}"

    return judge(study, "distribution", claim, look, reads_texts=True, cap=LARGE_CAP, **settings, **options)


def _limits(support: Any) -> tuple[float, float]:
    ends = np.asarray(support)
    if ends.shape != (2,) or ends.dtype.kind not in "iuf" or not ends[0] < ends[1]:
        raise UsageError(f"support must be (lowest, highest), not {support!r}. For an open end give np.inf or -np.inf.")
    return float(ends[0]), float(ends[1])
