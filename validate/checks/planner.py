"""What a check costs before it is run: the replicates for a tolerance, or the tolerance for some replicates."""

from collections.abc import Callable, Sequence

from esseen import checks
from esseen.arguments import finite_array, fraction, number, one_of, whole_number
from esseen.errors import UsageError
from esseen.stats.planning import POWER, Assumptions, Plan
from esseen.stats.stopping import ALPHA


def tolerance_reached(
    check: str | Callable[..., object],
    replicates: int,
    *,
    p: float | None = None,
    kurtosis: float = 3.0,
    sizes: Sequence[float] = (1, 4, 16),
    dimension: int = 1,
    alpha: float = ALPHA,
    power: float = POWER,
) -> float:
    """The smallest tolerance at which a true claim passes with probability `power`; inf if there is none.

    Args:
        check: A check, or its name. The tolerance is in that check's units; for `mean`, in standard deviations.
        p: The probability, the quantile's level, the nominal level of an interval or test, or the smallest tail bound.
        kurtosis: Of the estimate, for the checks that use moments.
        sizes: For `rate`, the sizes that it fits.
        dimension: The components of a vector estimate.
    """
    plan = _plan_of(check)
    assumed = _assumptions(p, kurtosis, sizes, dimension, alpha, power)
    return plan.tolerance(whole_number("replicates", replicates, 2), assumed)


def replicates_needed(
    check: str | Callable[..., object],
    tolerance: float,
    *,
    p: float | None = None,
    kurtosis: float = 3.0,
    sizes: Sequence[float] = (1, 4, 16),
    dimension: int = 1,
    alpha: float = ALPHA,
    power: float = POWER,
) -> int:
    """The `max_replicates` at which a true claim passes with probability `power`. See `tolerance_reached`.

    With power=0.5 it is the usual cost, less the rounding up to the next look.
    """
    plan = _plan_of(check)
    assumed = _assumptions(p, kurtosis, sizes, dimension, alpha, power)
    return plan.replicates(number("tolerance", tolerance, above=0), assumed)


def _plan_of(check: str | Callable[..., object]) -> Plan:
    name = one_of("check", str(getattr(check, "__name__", check)), tuple(checks.__all__))
    plan: Plan | None = getattr(getattr(checks, name), "plan", None)
    if plan is None:
        raise UsageError(
            f"What {name} costs depends on the subject. Run it with a small max_replicates=, and read finding.needed."
        )
    return plan


def _assumptions(
    p: float | None, kurtosis: float, sizes: Sequence[float], dimension: int, alpha: float, power: float
) -> Assumptions:
    if len(set(sizes)) < 2 or finite_array("sizes", sizes).min() <= 0:
        raise UsageError(f"sizes must hold two or more positive sizes, not {sizes!r}.")
    return Assumptions(
        alpha=fraction("alpha", alpha),
        power=fraction("power", power),
        p=None if p is None else fraction("p", p),
        kurtosis=number("kurtosis", kurtosis, above=1),
        sizes=tuple(sizes),
        dimension=whole_number("dimension", dimension),
    )
