"""Ranks true parameters among their posterior draws, and beside them the draws of a second fit to the same data."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.precision import Precision, StatedPrecision
from esseen.studies.replicates.streams import seed_globals
from esseen.studies.subjects.composites import Composite, require_call
from esseen.studies.values.flattening import DOUBLE, TEXT, Form, leaves
from esseen.studies.values.runs import draws_and_weights, require_a_weight_each, resampled

LIKELIHOOD = "the log likelihood"
RIVALS = 16
"""The draws of the second fit that are ranked."""
# Two fits that agree in this many distinct values do not do so by chance.
_TELLING_VALUES = 16
# Ranks leave out the last bits, so that 3 / 10 ties with 3 * 0.1.
_RANKED_BITS = {53: 40, 24: 20}


@dataclass(eq=False)
class Ranks(Composite):
    """With b of L draws below a value and t equal to it, its share is (b + U (t + 1)) / (L + 1), U uniform.

    The estimate is the share of the true value. That is uniform only if the draws are independent. But given the data,
    the true value and a draw of a right second fit have one law, and are both independent of the first fit. So their
    shares have one law too, however the draws of a fit depend on each other. The `control` holds the shares of `RIVALS`
    such draws for each component, less a half, which is their mean even if the fit is wrong.
    """

    functions = ("prior", "simulate", "fit", "log_likelihood")

    prior: Callable[..., Any]
    simulate: Callable[..., Any]
    fit: Callable[..., Any]
    log_likelihood: Callable[[Any, Any], Any] | None
    batched: bool
    draws: int = field(default=0, init=False)
    """Those of the first fit that this process made."""

    @property
    def under_test(self) -> Callable[..., Any]:
        return self.fit

    def require_signatures(self) -> None:
        require_call("prior", self.prior, "rng", *["count"] * self.batched)
        require_call("simulate", self.simulate, "rng", "theta")
        require_call("fit", self.fit, "rng", "data")
        if self.log_likelihood is not None:
            require_call("log_likelihood", self.log_likelihood, "theta", "data")

    def forget(self) -> None:
        self.draws = 0

    def __call__(self, rng: np.random.Generator, *count: int) -> Any:
        axis = len(count)
        form = Form()
        theta = self.prior(rng, *count)
        truths = {name: form.array(part, name) for name, part in _named(theta).items()}
        # The simulation may change its argument in place.
        data = self.simulate(rng, copy.deepcopy(theta) if self.log_likelihood else theta)
        # A fit may change the data in place, or copy a global generator and never move it, as emcee does.
        returned, weights = draws_and_weights(self.fit(rng, copy.deepcopy(data)), "fit")
        given = _by_name(returned, theta)
        first = _read_draws(given, truths, form, count)
        seed_globals(rng.bit_generator.random_raw(4))
        returned, second_weights = draws_and_weights(self.fit(rng, data), "fit")
        second = _read_draws(_by_name(returned, theta), truths, form, count)
        _require_fresh(first, second, axis)
        first = _equally_weighted(first, weights, rng, axis)
        second = _equally_weighted(second, second_weights, rng, axis)
        self.draws = self.draws or _length(first, axis)

        # Along the axis of the draws come the true value, its rivals, and the draws that they are ranked among.
        picked = _pick(rng, count, _length(second, axis))
        values = {}
        shares = {}
        for name, true in truths.items():
            places = picked.reshape(picked.shape + (1,) * (true.ndim - axis))
            rivals = np.take_along_axis(second[name], places, axis)
            stacked = np.concatenate([np.expand_dims(true, axis), rivals, first[name]], axis)
            values[name], ranked = _rounded(stacked, form.dtypes.get(name, DOUBLE), self.precision)
            sound = np.isfinite(stacked).all(axis) & np.isfinite(second[name]).all(axis)
            shares[name] = _shares(rng, np.moveaxis(ranked, axis, -1), sound)
        if self.log_likelihood is not None:
            thetas = {name: _in_type_of(given[name], values[name], form, name) for name in truths}
            shares[LIKELIHOOD] = _shares_of_likelihood(rng, self.log_likelihood, theta, thetas, data, count)
        control = np.concatenate([each[..., 1:].reshape(*count, -1) for each in shares.values()], axis=-1) - 0.5
        return {"estimate": {name: each[..., 0] for name, each in shares.items()}, "control": control}


def _by_name(posterior: Any, theta: Any) -> dict[str, Any]:
    if isinstance(theta, Mapping) and hasattr(posterior, "columns"):
        posterior = {name: np.asarray(posterior[name]) for name in posterior.columns}
    return _named(posterior)


def _named(theta: Any) -> dict[str, Any]:
    return leaves(theta) if isinstance(theta, Mapping) else {"theta": theta}


def _length(draws: Mapping[str, Any], axis: int) -> int:
    return int(next(iter(draws.values())).shape[axis])


def _read_draws(
    given: dict[str, Any], truths: dict[str, Floats], form: Form, count: tuple[int, ...]
) -> dict[str, Floats]:
    """By name. The axis of the draws follows that of the count."""
    axis = len(count)
    missing = truths.keys() - given.keys()
    if missing:
        raise UsageError(
            f"fit returned no draws of {', '.join(sorted(missing))}. Return them in the form of the prior's theta, "
            "with the same names."
        )
    draws = {name: form.array(given[name], name) for name in truths}
    length = min(array.shape[axis : axis + 1] for array in draws.values())
    for name, true in truths.items():
        shape = draws[name].shape
        if true.shape[:axis] != count or shape != (*count, *length, *true.shape[axis:]) or len(shape) == true.ndim:
            wanted = ", ".join(map(str, [*count, "draws", *true.shape[axis:]]))
            raise UsageError(
                f"The prior gives {name} the shape {true.shape}, and fit gives its draws the shape {shape}. They "
                f"need the shape ({wanted}), with as many draws of each parameter; put chains end to end."
            )
    if not length[0]:
        raise ValueError("fit returned no draws")
    return draws


def _equally_weighted(
    draws: dict[str, Floats], weights: Floats | None, rng: np.random.Generator, axis: int
) -> dict[str, Floats]:
    """As many draws, resampled by their weights. That only adds to their dependence, which the ranks allow for."""
    if weights is None:
        return draws
    require_a_weight_each(weights, next(iter(draws.values())).shape[: axis + 1])
    picked = np.apply_along_axis(resampled, -1, weights, weights.shape[-1], rng)
    places = {name: picked.reshape(picked.shape + (1,) * (each.ndim - picked.ndim)) for name, each in draws.items()}
    return {name: np.take_along_axis(each, places[name], axis) for name, each in draws.items()}


def _require_fresh(first: dict[str, Floats], second: dict[str, Floats], axis: int) -> None:
    if not all(np.array_equal(first[name], second[name]) for name in first):
        return
    changes = (np.count_nonzero(np.diff(np.sort(draws, axis), axis=axis), axis) for draws in first.values())
    if any(np.max(each) + 1 >= _TELLING_VALUES for each in changes):
        raise UsageError(
            "fit gave the same draws twice for one data set, but its two runs must be independent. "
            "Let it draw from rng, or take its seed from rng.integers(2**32)."
        )


def _pick(rng: np.random.Generator, count: tuple[int, ...], length: int) -> Any:
    """The places of the rivals. They are evenly spread, and each is any of the draws with equal probability."""
    spread = (np.arange(RIVALS) * length + rng.integers(length, size=(*count, 1))) // RIVALS
    return rng.permuted(spread, axis=-1)


def _rounded(values: Floats, dtype: str, stated: StatedPrecision) -> tuple[Floats, Floats]:
    """The values at the precision of the dtype and the stated one; and those as they are ranked."""
    if dtype == TEXT:
        return values, values
    precision = Precision.of(dtype, stated)
    values = precision.rounded(values)
    if precision.step or precision.digits:
        # Without the error of the product, so that whole numbers stay whole.
        values = _to_bits(values, min(precision.bits, 48))
    return values, _to_bits(values, _RANKED_BITS.get(precision.bits, precision.bits))


def _to_bits(values: Floats, bits: int) -> Floats:
    fractions, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fractions * 2.0**bits), exponents - bits))


def _shares(rng: np.random.Generator, values: Floats, sound: Any) -> Floats:
    """The shares of the true value and its rivals, along the last axis. One U for all cuts their gaps' noise."""
    values = np.ascontiguousarray(values)
    ranked = values[..., : 1 + RIVALS, None]
    draws = values[..., None, 1 + RIVALS :]
    below = np.count_nonzero(draws < ranked, axis=-1)
    tied = np.count_nonzero(draws == ranked, axis=-1)
    shares = (below + rng.random((*values.shape[:-1], 1)) * (tied + 1)) / (draws.shape[-1] + 1)
    return np.where(np.expand_dims(sound, -1), shares, np.nan)


def _in_type_of(given: Any, values: Floats, form: Form, name: str) -> Any:
    """In the fit's own type of array, so that the likelihood computes alike for the true value and for the draws."""
    if form.dtypes.get(name) == TEXT:
        return np.vectorize(form.texts.get)(values)
    if hasattr(given, "new_tensor"):
        return given.new_tensor(values)
    if hasattr(given, "__array_namespace__"):
        return given.__array_namespace__().asarray(values, dtype=given.dtype)
    return values.astype(np.asarray(given).dtype)


def _shares_of_likelihood(
    rng: np.random.Generator,
    log_likelihood: Callable[[Any, Any], Any],
    theta: Any,
    thetas: dict[str, Any],
    data: Any,
    count: tuple[int, ...],
) -> Floats:
    form = Form()
    rows = (slice(None),) * len(count)
    found = []
    for index in range(_length(thetas, len(count))):
        parts = {name: values[(*rows, index)] for name, values in thetas.items()}
        found.append(form.array(log_likelihood(_in_form_of(theta, parts), data)))
    values = np.stack(found, axis=-1)
    if values.shape[:-1] != count:
        raise UsageError(
            f"log_likelihood returned shape {values.shape[:-1]}, but must give one number for each theta. "
            "Sum it over the observations."
        )
    _, ranked = _rounded(values, form.dtype(), None)
    # A log likelihood of -inf has a rank like any other.
    return _shares(rng, ranked, ~np.isnan(values).any(axis=-1))


def _in_form_of(theta: Any, parts: dict[str, Any], name: str = "") -> Any:
    """The reverse of `_named`."""
    if isinstance(theta, Mapping):
        return {key: _in_form_of(part, parts, f"{name}.{key}" if name else str(key)) for key, part in theta.items()}
    part = parts[name or "theta"]
    return type(theta)(*part) if hasattr(theta, "_fields") else part
