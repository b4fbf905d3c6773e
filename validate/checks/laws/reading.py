"""Reads laws as people have them: scipy's, old and new; objects with `cdf` or `log_prob`; functions."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from esseen.arguments import Floats
from esseen.checks.laws.densities import integrated, summed
from esseen.checks.laws.law import DOUBLE_ERROR, SINGLE_ERROR, WHOLE_LINE, Function, Law, Offer, bounds_of, evaluated
from esseen.checks.laws.libraries import library_law
from esseen.errors import UsageError
from esseen.stats.precision import DOUBLE, SINGLE
from esseen.studies.replicates.calls import Subject
from esseen.studies.study import Study

WANTED = "law must be a frozen scipy.stats law, an object with cdf or log_prob, a mapping, a Study, or a CDF"
HAS_ITS_SUPPORT = "support= is for logpdf= or a bare CDF. This law has its own, so leave that out."
# Their draws are angles, and libraries differ on which turn they lie in.
_CIRCULAR = ("vonmises", "VonMises")


class LogDensity:
    """A law given by `logpdf=`."""

    def __init__(self, logpdf: Callable[[Floats], Any]) -> None:
        self.logpdf = logpdf


def read_law(law: Any, start: float, support: tuple[float, float] | None, peaks: Sequence[float] = ()) -> Law:
    """The law is looked for near the draw `start`, and a density near `peaks` too."""
    if not (callable(law) or any(hasattr(law, name) for name in ("cdf", "log_prob", "logpdf"))):
        raise UsageError(f"{WANTED}, not a {type(law).__name__}{' within a list' * isinstance(law, Study)}.")
    if isinstance(law, type) or (isinstance(law, scipy.stats.rv_continuous | scipy.stats.rv_discrete) and law.numargs):
        raise UsageError(f"law is a family, {name_of(law)}. Call it with its parameters.")
    if joint_sampler(law):
        raise UsageError(
            f"{name_of(law)} can only be compared with its own sampler, so it cannot stand in a list or a mapping. "
            "Give it as the whole law."
        )
    if _family(law) in _CIRCULAR:
        return _on_the_circle(law)
    if support and (hasattr(law, "support") or library_law(law)):
        raise UsageError(HAS_ITS_SUPPORT)
    offer = _offer_of(law, start, support)
    shift = float(_parameters(law).get("loc", 0))
    if offer.is_discrete and shift % 1:
        return _shifted(read_law(law.dist(**_parameters(law) | {"loc": 0}), start - shift, None), shift)
    if not offer.support[0] <= offer.support[1]:
        raise UsageError(f"{name_of(law)} has no support. Check its parameters.")
    found = _read_offer(law, offer, float(np.clip(start, *offer.support)), peaks)
    if _scipy_family(law):
        found = replace(found, moments=law.stats)
    return replace(found, shift=0.0 if offer.is_discrete else shift, precision=SINGLE if offer.is_single else DOUBLE)


def _read_offer(law: Any, offer: Offer, start: float, peaks: Sequence[float]) -> Law:
    error = SINGLE_ERROR if offer.is_single or hasattr(law, "log_prob") else DOUBLE_ERROR
    wanted = "logpdf must be a function" if isinstance(law, LogDensity) else WANTED
    log_density = evaluated(offer.log_density, wanted) if offer.log_density else None
    cdf = _implemented_cdf(offer, start)
    if cdf and offer.is_discrete:
        # The CDF is compared with `pmf` itself, since scipy's `logpmf` is a sum that cancels at large parameters.
        compared = evaluated(lambda x: np.log(law.pmf(x)), wanted) if hasattr(law, "pmf") else log_density
        return Law(lambda x: cdf(np.floor(x)), offer.support, error, 0.0, log_density, log_density=compared)
    if cdf:
        return Law(cdf, offer.support, error, may_jump=not log_density, log_density=log_density)
    if not log_density:
        raise UsageError(f"{WANTED}. This one has neither a CDF nor a log density.")
    if offer.is_discrete:
        return summed(log_density, offer.support, 0.0, start, error)
    return integrated(log_density, offer.support, [start, *peaks], error)


def _shifted(law: Law, shift: float) -> Law:
    """A discrete law moved by a fraction. scipy takes the shift off with a rounding error, and misses its outcomes."""
    log_mass = law.log_mass
    log_density = law.log_density
    fold = law.fold
    return replace(
        law,
        cdf=lambda x: law.cdf(x - shift),
        support=(law.support[0] + shift, law.support[1] + shift),
        lattice=shift % 1,
        log_mass=log_mass and (lambda x: log_mass(np.rint(x - shift))),
        log_density=log_density and (lambda x: log_density(np.rint(x - shift))),
        fold=fold and (lambda x: fold(x - shift) + shift),
        shift=shift,
        moments=None,
    )


def _offer_of(law: Any, start: float, support: tuple[float, float] | None) -> Offer:
    reader = library_law(law)
    if reader:
        return reader.offer()
    support = support or _support_of(law)
    is_discrete = _is_discrete(law)
    cdf = getattr(law, "cdf", law if callable(law) else None)
    family = _scipy_family(law)
    # scipy would add up the probabilities anew for each point, however far out.
    if isinstance(family, scipy.stats.rv_discrete) and type(family)._cdf is scipy.stats.rv_discrete._cdf:
        cdf = None
    elif _is_frozen_and_usual(law):
        cdf = _quick_at_one_point(law)
    log_density = _log_density_of(law, "pmf" if is_discrete else "pdf")
    point = float(np.clip(start, *support))
    is_single = family is None and any(_gives_singles(each, point) for each in (cdf, log_density) if each)
    return Offer(cdf, log_density, support, is_discrete, is_single)


def _is_frozen_and_usual(law: Any) -> bool:
    """Whether the law is a frozen continuous one of scipy, with numbers for parameters and scipy's own `cdf` method."""
    return (
        isinstance(law, scipy.stats.distributions.rv_frozen)
        and getattr(law.cdf, "__func__", None) is scipy.stats.distributions.rv_frozen.cdf
        and getattr(law.dist.cdf, "__func__", None) is scipy.stats.rv_continuous.cdf
        and all(isinstance(value, int | float) for value in _parameters(law).values())
    )


def _quick_at_one_point(law: Any) -> Callable[[Floats], Any]:
    """The `cdf` of a frozen scipy law, which at one point within its support skips scipy's checks of the arguments.

    A search for the tails asks for a hundred single points, and those checks take nine tenths of each call.
    """
    parameters = _parameters(law)
    loc = parameters.pop("loc", 0)
    scale = parameters.pop("scale", 1)
    shapes = [parameters[name] for name in _shape_names(law)]
    # With wrong parameters these are NaN, so that no point lies within them.
    low, high = law.dist.support(*shapes)

    def cdf(x: Floats) -> Any:
        if x.shape == (1,) and scale > 0:
            standard = (x - loc) / scale
            if low < standard[0] < high:
                return np.ravel(law.dist._cdf(standard, *(np.array([shape]) for shape in shapes)))
        return law.cdf(x)

    return cdf


def _log_density_of(law: Any, name: str) -> Callable[[Floats], Any] | None:
    own = getattr(law, "log_prob", None) or getattr(law, f"log{name}", None)
    if own:
        return own  # type: ignore[no-any-return]
    return (lambda x: np.log(getattr(law, name)(x))) if callable(getattr(law, name, None)) else None


def _gives_singles(function: Callable[[Floats], Any], point: float) -> bool:
    def is_narrow(points: Floats) -> Floats:
        dtype = np.asarray(function(points)).dtype
        return np.full(len(points), dtype.kind == "f" and dtype.itemsize < 8)

    try:
        return bool(evaluated(is_narrow, WANTED)(np.array([point, point])).all())
    except (UsageError, NotImplementedError):
        # Whatever needs the function says what is wrong with it.
        return False


def _implemented_cdf(offer: Offer, start: float) -> Function | None:
    if offer.cdf is None:
        return None
    cdf = evaluated(offer.cdf, WANTED)
    # At an end of its support, a library's law is not asked.
    low, high = offer.support
    inner = np.clip([low + 1 + abs(low), high - 1 - abs(high), low / 2 + high / 2], low, high)
    points = np.r_[start, inner[np.isfinite(inner)]] if start in offer.support else np.array([start, start])
    try:
        cdf(np.floor(points) if offer.is_discrete else points)
    except NotImplementedError:
        return None
    return cdf


def _support_of(law: Any) -> tuple[float, float]:
    support = getattr(law, "support", None)
    if support is None:
        return WHOLE_LINE
    if hasattr(support, "check"):
        return bounds_of(support)
    low, high = support() if callable(support) else support
    if np.ndim(low):
        raise UsageError(f"{name_of(law)} has arrays for parameters. Give a list of laws, one for each component.")
    return float(low), float(high)


def _is_discrete(law: Any) -> bool:
    if getattr(getattr(law, "support", None), "is_discrete", False):
        return True
    # scipy's new continuous laws have a pmf too.
    kinds = {kind.__name__ for kind in type(law).__mro__}
    return "DiscreteDistribution" in kinds or (hasattr(law, "pmf") and not hasattr(law, "pdf"))


def _on_the_circle(law: Any) -> Law:
    offer = _offer_of(law, 0.0, WHOLE_LINE)
    parameters = _parameters(law)
    centre = parameters.get("loc", 0.0)
    half = math.pi * parameters.get("scale", 1.0)
    turn = (centre - half, centre + half)
    peak = (float(getattr(law, "loc", centre)) - turn[0]) % (2 * half) + turn[0]
    found = _read_offer(law, replace(offer, cdf=None, support=turn), peak, ())
    return replace(
        found,
        support=WHOLE_LINE,
        overlooked=None,
        excludes=None,
        fold=lambda x: (x - turn[0]) % (2 * half) + turn[0],
        remark="The draws are angles, so whole turns were taken off.",
        precision=SINGLE if offer.is_single else DOUBLE,
    )


def _scipy_family(law: Any) -> Any:
    """The family of one of scipy's older laws, frozen or not. None for any other law."""
    families = (law, getattr(law, "dist", None) if isinstance(law, scipy.stats.distributions.rv_frozen) else None)
    return next(
        (each for each in families if isinstance(each, scipy.stats.rv_continuous | scipy.stats.rv_discrete)), None
    )


def _parameters(law: Any) -> dict[str, Any]:
    """Of a frozen scipy law, by name."""
    if not isinstance(law, scipy.stats.distributions.rv_frozen):
        return {}
    names = [*_shape_names(law), "loc", "scale"]
    return {**dict(zip(names, law.args, strict=False)), **law.kwds}


def _shape_names(law: Any) -> list[str]:
    return str(law.dist.shapes or "").replace(",", " ").split()


def listed_outcomes(law: Any) -> Mapping[Any, Any] | None:
    """The probability of each outcome, for a mapping or for scipy's `rv_discrete(values=...)`."""
    if hasattr(family := _scipy_family(law), "xk"):
        return dict(zip(family.xk + _parameters(law).get("loc", 0), family.pk, strict=True))
    if hasattr(law, "to_dict") and getattr(law, "ndim", 0) == 1:
        return dict(law.to_dict())
    is_table = isinstance(law, Mapping) and not any(map(is_law, law.values()))
    return law if is_table else None


def is_law(value: Any) -> bool:
    return callable(value) or isinstance(value, Mapping | list) or hasattr(value, "cdf") or hasattr(value, "log_prob")


def marginals_of(law: Any) -> Any:
    """A frozen scipy law with arrays for parameters is a list of laws. Any other stays as it is."""
    if isinstance(law, Mapping) and listed_outcomes(law) is None:
        return {name: marginals_of(each) for name, each in law.items()}
    parameters = _parameters(law)
    if not parameters or not np.ndim(law.support()[0]) or _family(law) == "poisson_binom":
        return law
    columns = [column.ravel() for column in np.broadcast_arrays(*parameters.values())]
    return [law.dist(**dict(zip(parameters, row, strict=True))) for row in zip(*columns, strict=True)]


def joint_sampler(law: Any) -> Subject | None:
    """A batched subject that draws from a law that has no CDF to read, such as one of vectors. None for any other."""
    reader = library_law(law)
    if reader:
        return reader.sampler() if reader.needs_its_sampler else None
    if not any(
        kind.__name__ in ("multi_rv_frozen", "multi_rv_generic", "matrix_t_frozen") for kind in type(law).__mro__
    ):
        return None
    if callable(law):
        raise UsageError(f"law is a family, {name_of(law)}. Call it with its parameters.")
    if not hasattr(law, "rvs"):
        raise UsageError(f"{name_of(law)} has no sampler to compare with. Give a Study that draws from it.")

    def draw(rng: np.random.Generator, count: int) -> Any:
        if _family(law) == "random_correlation":
            return [law.rvs(random_state=rng) for _ in range(count)]
        draws = law.rvs(size=count, random_state=rng)
        return np.stack(draws, axis=1) if isinstance(draws, tuple) else draws

    return draw


def _family(law: Any) -> str:
    family = _scipy_family(law)
    if family:
        return str(family.name)
    kind = law if isinstance(law, type) else type(law)
    return kind.__name__.removesuffix("_frozen").removesuffix("_gen")


def name_of(law: Any) -> str:
    if isinstance(law, scipy.stats.distributions.rv_frozen):
        arguments = [*map(_short, law.args), *(f"{name}={_short(value)}" for name, value in law.kwds.items())]
        return f"{law.dist.name}({', '.join(arguments)})"
    reader = library_law(law)
    if reader:
        arguments = [f"{name}={_short(value)}" for name, value in reader.parameters().items()]
        return f"{_family(law)}({', '.join(arguments) or '...'})"
    module = (law if isinstance(law, type) else type(law)).__module__
    if not module.startswith(("scipy.stats", "torch.distributions", "numpyro", "tensorflow_probability")):
        return "the stated law"
    text = " ".join(str(law).split())
    return text if len(text) < 80 and not text.startswith("<") else _family(law)


def _short(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:.10g}"
    return "..." if tuple(np.shape(value)) else f"{value:.6g}"
