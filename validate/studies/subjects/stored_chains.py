"""Reads stored chains, and cuts them into batches that are long enough to count as independent."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from esseen.arguments import Floats
from esseen.errors import UsageError
from esseen.stats.mixing import Mixing, mixing_of
from esseen.stats.sentences import rounded_up
from esseen.studies.replicates.store import Incidents, Rows
from esseen.studies.values.flattening import Form, leaves
from esseen.studies.values.runs import summary_of

# A batch lasts so many autocorrelation times. Its mean then has about 95% of the variance that it should.
_TIMES_A_BATCH = 10
_FEWEST_BATCHES, _MOST_BATCHES = 16, 64
_FEWEST_DRAWS = 2
# A length that is advised leaves room for the chance of the next run.
_SPARE = 1.5
_SHAPE = "Give an array (chain, draw, ...), a mapping of those, or a posterior with the dimensions chain and draw."


@dataclass(frozen=True)
class StoredChains:
    """So many `chains` of one `length`, cut into `batches`.

    Attributes:
        worth: The independent draws that a batch is worth, for the slowest feature.
        obstacle: Why the batches cannot count as independent, with the fix; or nothing.
    """

    chains: int
    length: int
    batches: Rows
    worth: float
    obstacle: str

    @classmethod
    def of(cls, given: Any, are_independent: bool) -> "StoredChains":
        """A batch is a stretch of time in all chains, which may then depend on each other as an ensemble's walkers do.

        If the chains are independent, it is a stretch of one.
        """
        form = Form()
        values = _read(given, form)
        chains, length = values.shape[:2]
        draws = values.reshape(chains, length, -1)
        names = form.names(draws.shape[2]) if draws.shape[2] > 1 or form.is_named else ["the draws"]
        _require_finite(draws, names)
        mixings = [mixing_of(np.ascontiguousarray(draws[:, :, index])) for index in range(len(names))]
        moving = [(each, name) for each, name in zip(mixings, names, strict=True) if each]
        slowest, name = max(moving, default=(Mixing(1, 1, False), names[0]))

        groups = chains if are_independent else 1
        fewest = math.ceil(_FEWEST_BATCHES / groups)
        stretches = min(int(length / (_TIMES_A_BATCH * slowest.time)), math.ceil(_MOST_BATCHES / groups))
        obstacle = "" if stretches >= fewest else _too_short(slowest, name, fewest, chains, length)
        if not moving:
            obstacle = "the chains never move from one point. Mend the sampler, or its start"
        batches = _batches(draws, max(stretches, 1), groups, values.shape[2:], form)
        effective = min((each.effective for each, _ in moving), default=1.0)
        return cls(chains, length, batches, effective / batches.count, obstacle)

    def counted(self, batches: int) -> str:
        """The draws that so many batches stand for, in words."""
        length = self.length
        if batches != self.batches.count:
            length = int(rounded_up(_SPARE * length * batches / self.batches.count))
        return f"{_chains(self.chains)} of {length:,} draws"


def _chains(count: int) -> str:
    return f"{count:,} chains" if count > 1 else "1 chain"


def _read(given: Any, form: Form) -> Floats:
    """An array (chain, draw), with a third axis if a draw has components."""
    posterior = getattr(given, "posterior", given)
    if posterior is given and hasattr(given, "groups") and not getattr(given, "data_vars", None):
        raise UsageError(
            "The InferenceData has no posterior. Give the group that holds the chains, such as idata.prior."
        )
    if hasattr(posterior, "data_vars"):
        posterior = dict(posterior.data_vars)
    if isinstance(posterior, Mapping) and "log_weights" in posterior:
        raise UsageError("Stored chains cannot have log_weights. Weighted draws are for Study.runs.")
    if isinstance(posterior, Mapping):
        posterior = {name: _by_chain(part, name) for name, part in leaves(posterior).items()}
        shapes = {name: tuple(np.shape(part)[:2]) for name, part in posterior.items()}
        if len(set(shapes.values())) > 1:
            listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
            raise UsageError(f"All parameters need the same numbers of chains and draws, but {listed}. {_SHAPE}")
    else:
        posterior = _by_chain(posterior, "draws")
    values = form.read(posterior, 2)
    if values.ndim < 2 or values.shape[1] < _FEWEST_DRAWS or not values.size:
        raise UsageError(f"The draws have shape {values.shape}. {_SHAPE} For one chain, give draws[None].")
    return values


def _by_chain(part: Any, name: str) -> Any:
    if hasattr(part, "dims"):
        if not {"chain", "draw"} <= set(part.dims):
            raise UsageError(f"The dimensions of {name} are {part.dims}. {_SHAPE}")
        return part.transpose("chain", "draw", ...)
    if isinstance(part, list | tuple) and part and all(isinstance(chain, Mapping) for chain in part):
        raise UsageError(f"The chains are listed, each as a mapping. {_SHAPE}")
    if isinstance(part, list | tuple) and all(hasattr(chain, "__len__") for chain in part):
        shapes = [getattr(chain, "shape", (len(chain),)) for chain in part]
        for index, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise UsageError(
                    f"The chains must have one shape, but in {name} chain 0 has {shapes[0]} and chain {index} has "
                    f"{shape}. Cut them all to the length of the shortest."
                )
    return part


def _require_finite(draws: Floats, names: list[str]) -> None:
    is_finite = np.isfinite(draws)
    if not is_finite.all():
        chain, draw, component = np.unravel_index(is_finite.argmin(), draws.shape)
        raise UsageError(
            f"Draw {draw:,} of chain {chain} has {draws[chain, draw, component]} in {names[component]}. Mend the "
            "sampler; or if a shorter chain was padded, cut all chains to its length."
        )


def _too_short(slowest: Mixing, name: str, fewest: int, chains: int, length: int) -> str:
    needed = rounded_up(_SPARE * fewest * _TIMES_A_BATCH * slowest.time)
    must = f"Run each for about {needed:,.0f} draws after its warm-up, which has some to spare. Each has {length:,}"
    if chains > length:
        must += ". If the first axis counts the draws, as emcee's does, swap the first two axes"
    if length >= math.ceil(_FEWEST_BATCHES / chains) * _TIMES_A_BATCH * slowest.time:
        must += ". If they ran apart, unlike an ensemble's walkers, independent=True makes them long enough"
    if slowest.chains_disagree:
        return f"the chains disagree on {name}, as they do in different modes or long before they have mixed. {must}"
    return f"the chains are too short, for an autocorrelation time of about {slowest.time:,.1f} in {name}. {must}"


def _batches(draws: Floats, stretches: int, groups: int, shape: tuple[int, ...], form: Form) -> Rows:
    """The fields of runs, in the order of time. The few draws that are left over are the first."""
    chains, length, dimension = draws.shape
    stretched = draws[:, length % stretches :].reshape(chains, stretches, -1, dimension)
    batches = stretched.swapaxes(0, 1).reshape(stretches * groups, -1, dimension)
    of_each = [summary_of(batch, np.full(len(batch), 1 / len(batch))) for batch in batches]
    fields = {key: np.array([each[key] for each in of_each]) for key in of_each[0]}
    fields |= {"estimate": fields["estimate"].reshape(-1, *shape), "draws": batches}
    return Rows(len(batches), fields, Incidents(), form)
