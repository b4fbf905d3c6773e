"""Reads a run of dependent or weighted draws into fields of a fixed size, whatever its length."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.arguments import Floats
from esseen.errors import BrokenReplicate, UsageError
from esseen.studies.values.flattening import Form

OF_RUNS = ("draws", "within", "extremes")
"""The fields of a run beside its mean, which is the estimate. Their last axis is that of the components."""

# Enough kept draws add little noise to that between runs, and few enough keep thousands of runs in memory.
_KEPT_VALUES = 2**14
_FEWEST_KEPT, _MOST_KEPT = 128, 1024


@dataclass(frozen=True)
class Runs:
    """What a sample holds of each intact run, or of each batch of stored chains.

    Attributes:
        draws: Of shape (runs, kept, components). Each is any of its run's draws, with its weight for a probability.
        within: The variance of each component within the run.
        extremes: Of shape (runs, 2, components): its lowest and highest value.
        worth: Of a batch, the independent draws that it is worth at least. None for runs, which are independent.
    """

    draws: Floats
    within: Floats
    extremes: Floats
    worth: float | None = None


@dataclass(frozen=True)
class Run:
    """What the subject of `Study.runs` has returned, with its checked weights and a generator to pick draws by."""

    returned: Any
    draws: Any
    weights: Floats | None
    rng: np.random.Generator

    def read(self, form: Form) -> dict[str, Floats]:
        values = form.read(self.draws, 1)
        if not values.ndim:
            raise UsageError("A run must hold its draws along the first axis, but the subject returned one value.")
        weights = np.full(len(values), 1 / len(values)) if self.weights is None else self.weights
        require_a_weight_each(weights, values.shape[:1])
        # A particle of weight 0 may hold anything, NaN too.
        if not weights.all():
            values, weights = values[weights > 0], weights[weights > 0]
        rows = values.reshape(len(values), -1)
        kept = int(np.clip(_KEPT_VALUES // max(rows.shape[1], 1), _FEWEST_KEPT, _MOST_KEPT))
        fields = summary_of(rows, weights)
        picked = self.rng.permutation(resampled(weights, kept, self.rng))
        return fields | {"estimate": fields["estimate"].reshape(values.shape[1:]), "draws": rows[picked]}


@np.errstate(all="ignore")
def summary_of(rows: Floats, weights: Floats) -> dict[str, Floats]:
    """The fields of a run, but for its kept draws."""
    # From the first draw, so that a component which never varies has exactly that for its mean.
    mean = rows[0] + weights @ (rows - rows[0])
    within = weights @ np.square(rows - mean)
    return {"estimate": mean, "within": within, "extremes": np.array([rows.min(axis=0), rows.max(axis=0)])}


def draws_and_weights(returned: Any, who: str) -> tuple[Any, Floats | None]:
    """The draws, and their weights if they have any. Those sum to 1 along the last axis."""
    if not (isinstance(returned, Mapping) and ("draws" in returned or "log_weights" in returned)):
        return returned, None
    if returned.keys() == {"draws"}:
        return returned["draws"], None
    if returned.keys() != {"draws", "log_weights"}:
        raise UsageError(
            f"{who} returned a mapping with the keys {list(returned)}. Weighted draws are "
            "{'draws': ..., 'log_weights': ...}, with the logarithm of each weight and no other key."
        )
    log_weights = Form().array(returned["log_weights"])
    if not log_weights.size:
        raise BrokenReplicate("has no draws")
    if not log_weights.ndim:
        raise UsageError(f"{who} must return a log weight for each draw, not {returned['log_weights']!r}.")
    largest = log_weights.max(axis=-1, keepdims=True)
    if not np.isfinite(largest).all():
        raise BrokenReplicate(_why_unusable(log_weights))
    with np.errstate(under="ignore"):
        weights = np.exp(log_weights - largest)
        return returned["draws"], weights / weights.sum(axis=-1, keepdims=True)


def _why_unusable(log_weights: Floats) -> str:
    if np.isnan(log_weights).any():
        return "has weights that are NaN (give an impossible draw the log weight -inf)"
    if np.isposinf(log_weights).any():
        return "has an infinite weight (compute the weights as logarithms throughout)"
    return "has weights that are all 0 (use more draws or a wider proposal, and compute the weights as logarithms)"


def require_a_weight_each(weights: Floats, shape: tuple[int, ...]) -> None:
    if weights.shape != shape:
        raise UsageError(f"log_weights has shape {weights.shape}, but needs {shape}: one number for each draw.")


def resampled(weights: Floats, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """The places of `count` draws by systematic resampling. Each is picked count * weight times on average."""
    total = weights.cumsum()
    places = total.searchsorted((np.arange(count) + rng.random()) / count * total[-1], "right")
    return np.asarray(places.clip(max=np.flatnonzero(weights)[-1]))
