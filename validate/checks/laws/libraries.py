"""Reads the laws of PyTorch, NumPyro and TensorFlow Probability. None of these is imported here."""

import copy
import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from esseen.arguments import Floats
from esseen.checks.laws.law import WHOLE_LINE, Offer, bounds_of
from esseen.studies.replicates.calls import Subject

# The parameters that hold the weights of a mixture, which are no part of what it draws.
_WEIGHTS = ("mixture_distribution", "mixing_distribution", "cat")
_ATOMS_ANYWHERE = {"Delta", "Deterministic", "Empirical", "FiniteDiscrete"}


class LibraryLaw:
    """What the three libraries have in common."""

    def __init__(self, law: Any) -> None:
        self.law = law

    @property
    def needs_its_sampler(self) -> bool:
        """Whether it is a law of arrays, or has atoms that need not be the whole numbers. Then no CDF is read."""
        if tuple(self.law.batch_shape) or tuple(self.law.event_shape):
            return True
        if _kinds(self.law) & _ATOMS_ANYWHERE:
            return True
        parts = (type(self)(part) for part in self.parts())
        return not self.is_discrete and any(part.has_atoms for part in parts)

    @property
    def has_atoms(self) -> bool:
        if self.is_discrete or _kinds(self.law) & _ATOMS_ANYWHERE:
            return True
        return any(type(self)(part).has_atoms for part in self.parts())

    @property
    def is_discrete(self) -> bool:
        return bool(self.law.support.is_discrete)

    def parts(self) -> Iterator[Any]:
        """The laws that it mixes or transforms."""
        for name, value in self._attributes().items():
            if name.lstrip("_") not in _WEIGHTS:
                yield from filter(library_law, value if isinstance(value, list | tuple) else [value])

    def parameters(self) -> dict[str, Any]:
        """Those that it was given, by name."""
        names = list(self.law.arg_constraints)
        given = [name for name in names if name in vars(self.law)]
        return {name: getattr(self.law, name) for name in given or names if hasattr(self.law, name)}

    def offer(self) -> Offer:
        """Its functions are called only within its support, since beyond it they raise or return nonsense."""
        low, high = self.support()

        def within(method: str, below: float, above: float) -> Callable[[Floats], Floats]:
            def evaluate(points: Floats) -> Floats:
                held = points if self.is_discrete else self._as_it_reads(points)
                inside = (low <= held) & (held <= high) if self.is_discrete else (low < held) & (held < high)
                values = np.where(held >= high, above, below)
                if inside.any():
                    values[inside] = self._call(method, points[inside])
                return values

            return evaluate

        cdf = within("cdf", 0.0, 1.0)
        log_density = within("log_prob", -math.inf, -math.inf)
        return Offer(cdf, log_density, (low, high), self.is_discrete, self.is_single)

    @property
    def is_single(self) -> bool:
        """Whether it holds its parameters, or computes, in single precision."""
        raise NotImplementedError

    def support(self) -> tuple[float, float]:
        return bounds_of(self.law.support)

    def sampler(self) -> Subject:
        raise NotImplementedError

    def _attributes(self) -> dict[str, Any]:
        return dict(vars(self.law))

    def _as_it_reads(self, points: Floats) -> NDArray[Any]:
        """XLA and TensorFlow also flush the smallest numbers to zero."""
        held: NDArray[Any] = points.astype(np.float32 if self.is_single else np.float64)
        return np.where(np.abs(held) < np.finfo(held.dtype).tiny, 0, held)

    def _call(self, method: str, points: NDArray[Any]) -> NDArray[Any]:
        """JAX compiles anew for each length, so the points are padded to one of a few."""
        length = 16 ** math.ceil(math.log(len(points), 16)) if len(points) < 2**12 else 2 ** len(points).bit_length()
        return np.asarray(getattr(self.law, method)(np.resize(points, max(length, len(points)))))[: len(points)]


class _Torch(LibraryLaw):
    @functools.cached_property
    def is_single(self) -> bool:
        torch = sys.modules["torch"]
        dtypes = {value.dtype for value in vars(self.law).values() if isinstance(value, torch.Tensor)}
        return torch.float32 in dtypes or any(_Torch(part).is_single for part in self.parts())

    def support(self) -> tuple[float, float]:
        law = self.law
        torch = sys.modules["torch"]
        if hasattr(law, "component_distribution"):
            return _Torch(law.component_distribution).support()
        # Unless a subclass knows better, PyTorch states the range of the last transform, whatever the law beneath it.
        states = next((kind.__name__ for kind in type(law).__mro__ if "support" in vars(kind)), "")
        if states == "TransformedDistribution" and not law.batch_shape:
            ends = torch.tensor(_Torch(law.base_dist).support(), dtype=torch.float64)
            for transform in law.transforms:
                ends = transform(ends)
            ends = ends.detach().numpy()
            if not np.isnan(ends).any() and all(transform.bijective for transform in law.transforms):
                return float(ends.min()), float(ends.max())
        return bounds_of(law.support)

    def sampler(self) -> Subject:
        return lambda rng, count: self.law.sample((count,))

    @functools.cached_property
    def _unchecked(self) -> Any:
        """A copy that checks no argument, since a part refuses points that the whole can draw."""
        twin = copy.copy(self.law)
        for name, part in vars(self.law).items():
            if library_law(part):
                setattr(twin, name, _Torch(part)._unchecked)
        twin._validate_args = False
        return twin

    def _as_it_reads(self, points: Floats) -> Floats:
        return points

    def _call(self, method: str, points: Floats) -> Floats:
        if hasattr(self.law, "component_distribution"):
            return self._mixed(method, points)
        return _array(getattr(self._unchecked, method)(sys.modules["torch"].as_tensor(points)))

    def _mixed(self, method: str, points: Floats) -> Floats:
        """PyTorch would read each component's formula where it does not hold, beyond that component's support."""
        components = self.law.component_distribution
        column = points[..., None]
        values = _Torch(components)._call(method, column)
        weights = _array(self.law.mixture_distribution.probs)
        below = column < _array(getattr(components.support, "lower_bound", -math.inf))
        above = column > _array(getattr(components.support, "upper_bound", math.inf))
        if method == "cdf":
            return np.asarray(np.where(below | above, above, values) @ weights)
        return np.asarray(special.logsumexp(np.where(below | above, -np.inf, values), axis=-1, b=weights))


class _NumPyro(LibraryLaw):
    @functools.cached_property
    def is_single(self) -> bool:
        dtypes = {str(value.dtype) for value in vars(self.law).values() if hasattr(value, "dtype")}
        return "float32" in dtypes or not sys.modules["jax"].config.jax_enable_x64

    def support(self) -> tuple[float, float]:
        if hasattr(self.law, "mixing_distribution"):
            lows, highs = zip(*(_NumPyro(part).support() for part in self.parts()), strict=True)
            return min(lows), max(highs)
        return bounds_of(self.law.support)

    def sampler(self) -> Subject:
        return lambda rng, count: self.law.sample(_jax_key(rng), (count,))

    def _call(self, method: str, points: NDArray[Any]) -> NDArray[Any]:
        is_index = type(self.law).__name__.startswith("Categorical")
        return super()._call(method, points.astype(np.int32) if is_index else points)


class _TensorFlowProbability(LibraryLaw):
    """Its laws state no support. That of a continuous one is the range of its default bijector."""

    @property
    def is_discrete(self) -> bool:
        return "DiscreteDistributionMixin" in _kinds(self.law)

    @property
    def is_single(self) -> bool:
        return self._dtype != np.float64

    @property
    def _dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = np.dtype(getattr(self.law.dtype, "as_numpy_dtype", self.law.dtype))
        return dtype

    def support(self) -> tuple[float, float]:
        law = self.law
        kinds = _kinds(self.law)
        if "Bernoulli" in kinds:
            return 0.0, 1.0
        if "Categorical" in kinds:
            return 0.0, law.probs_parameter().shape[-1] - 1.0
        if kinds & {"Binomial", "BetaBinomial"}:
            return 0.0, float(np.asarray(law.total_count))
        if kinds & {"Poisson", "Geometric", "NegativeBinomial"}:
            return 0.0, math.inf
        try:
            bijector = law.experimental_default_event_space_bijector()
        except NotImplementedError:
            return WHOLE_LINE
        if bijector is None:
            return WHOLE_LINE
        ends = np.asarray(bijector.forward(np.array(WHOLE_LINE, self._dtype)))
        return WHOLE_LINE if np.isnan(ends).any() else (float(ends.min()), float(ends.max()))

    def sampler(self) -> Subject:
        on_jax = any(".jax." in kind.__module__ for kind in type(self.law).__mro__)

        def draw(rng: np.random.Generator, count: int) -> Any:
            return self.law.sample(count, seed=_jax_key(rng) if on_jax else rng.integers(2**31, size=2, dtype=np.int32))

        return draw

    def parameters(self) -> dict[str, Any]:
        given = self._attributes().items()
        return {
            name: np.asarray(value) for name, value in given if type(value) in (int, float) or hasattr(value, "ndim")
        }

    def _attributes(self) -> dict[str, Any]:
        return dict(self.law.parameters)

    def _call(self, method: str, points: NDArray[Any]) -> NDArray[Any]:
        if self._dtype.kind == "i":
            points = points.clip(-np.iinfo(self._dtype).max, np.iinfo(self._dtype).max - 1)
        return super()._call(method, points.astype(self._dtype))


_LIBRARIES = {"torch": _Torch, "numpyro": _NumPyro, "tensorflow_probability": _TensorFlowProbability}


def library_law(law: Any) -> LibraryLaw | None:
    """The reader for a law that derives from the `Distribution` of one of these libraries, or None."""
    for kind in type(law).__mro__:
        if kind.__name__ == "Distribution" and (reader := _LIBRARIES.get(kind.__module__.partition(".")[0])):
            return reader(law)
    return None


def _array(tensor: Any) -> Floats:
    """Of a number, or of a tensor of PyTorch's."""
    return np.asarray(tensor.detach().double().numpy() if hasattr(tensor, "detach") else tensor)


def _kinds(law: Any) -> set[str]:
    return {kind.__name__ for kind in type(law).__mro__}


def _jax_key(rng: np.random.Generator) -> Any:
    return sys.modules["jax"].random.key(rng.integers(2**32))
