"""Turns matrices, named components and texts into rows of doubles, and remembers how, to name and restore them."""

import hashlib
import math
import numbers
import reprlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from esseen.arguments import Floats, finite_array
from esseen.errors import Unreadable, UsageError
from esseen.studies.values.labels import Axes, axes_of, labels_of, require_same_axes
from esseen.studies.values.outcomes import texts_of

Parts = tuple[tuple[str, tuple[int, ...]], ...]

LARGEST_INTEGER = 2**53
TEXT = "text"
DOUBLE = "float64"
# Of two types in one part, the earlier counts.
_DTYPES = (TEXT, "bfloat16", "float16", "float32", DOUBLE)
WANTED = (
    "a number, an array, a text, a set, a mapping of named numbers or arrays, or a mapping with 'estimate' and any of "
    "'se', 'lower', 'upper', 'pvalue', 'truth' and 'control'"
)
TOO_LARGE = (
    "The subject gave an integer above 2^53, which would lose its low bits. Give just the bits under test, or convert "
    "it to a float yourself."
)
_BY_A_STATISTIC = "or be judged by a statistic, as in study.map(len)"
_NARROW = {np.dtype(np.float32): "float32", np.dtype(np.float16): "float16"}


class OfAllMethods(dict[str, Any]):
    """A stated value by name, in an experiment. One method may estimate only some of those."""


@dataclass
class Form:
    """What some replicates looked like.

    Attributes:
        parts: The name and shape of each entry of a mapping. A matrix is one part with no name, and a number
            or a vector has none. None until a replicate has been read.
        labels: Those of a named tuple or a pandas Series, which count as vectors.
        dtypes: The narrowest type in each part, by its name, where that is not `DOUBLE`.
        texts: Each text by its `code_of`.
        axes: The labels along the axes of each part that has any, by its name.
        lacking: For a field such as `se`, the named parts of the estimate that do not have it.
        has_objects: Some texts stand for sets or other objects, which cannot be restored.
        takes_extras: Keys beside the fields are extra numbers, and no mistake.
    """

    parts: Parts | None = None
    labels: tuple[str, ...] = ()
    dtypes: dict[str, str] = field(default_factory=dict)
    texts: dict[float, str] = field(default_factory=dict)
    axes: dict[str, Axes] = field(default_factory=dict)
    lacking: dict[str, list[str]] = field(default_factory=dict)
    has_objects: bool = False
    takes_extras: bool = field(default=False, compare=False)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Form":
        parts = stored["parts"] and tuple((name, tuple(shape)) for name, shape in stored["parts"])
        texts = {code_of(text): text for text in stored["texts"].values()}
        read: Any = {"parts": () if parts == [] else parts, "labels": tuple(stored["labels"]), "texts": texts}
        return cls(**stored | read)

    def read(self, value: Any, leading: int = 0) -> Floats:
        """A copy with at most one axis after the `leading` ones, which count replicates and sizes."""
        if isinstance(value, Mapping):
            return self._read_named(value, leading)
        array = self.array(value, leading=leading)
        labels = labels_of(value, leading) if array.ndim == leading + 1 else ()
        if not labels:
            self._has_axes("", axes_of(value, leading))
        if array.ndim <= leading + 1:
            if self.parts is None:
                self.labels = labels
            elif labels and self.labels and labels != self.labels:
                array = array[..., self.places_of("A later result", labels)]
            self._has(())
            return array
        self._has((("", array.shape[leading:]),))
        return array.reshape(*array.shape[:leading], math.prod(array.shape[leading:]))

    def _read_named(self, value: Mapping[Any, Any], leading: int) -> Floats:
        given = leaves(value)
        order = dict(self.parts or ())
        names = order if order.keys() == given.keys() else given
        arrays = {name: self.array(given[name], name, leading) for name in names}
        for name, part in given.items():
            self._has_axes(name, axes_of(part, leading))
        rows = {array.shape[:leading] for array in arrays.values()}
        if len(rows) != 1:
            shapes = ", ".join(f"{name} of shape {array.shape}" for name, array in arrays.items())
            raise UsageError(
                f"The subject returned {shapes or 'an empty mapping'}. Each entry needs one row for each replicate."
            )
        self._has(tuple((name, array.shape[leading:]) for name, array in arrays.items()))
        shape = rows.pop()
        return np.concatenate(
            [array.reshape(*shape, math.prod(array.shape[leading:])) for array in arrays.values()], -1
        )

    def array(self, value: Any, part: str = "", leading: int = 0) -> Floats:
        """As doubles. What is no array of numbers or texts is one outcome, for each place along the `leading` axes."""
        if isinstance(value, float):
            return np.array(value)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            # NumPy takes no tensor that has a gradient, lies on another device or holds bfloat16.
            self.note_dtype(str(value.dtype).removeprefix("torch."), part)
            value = value.detach().cpu()
            value = value.double() if value.is_floating_point() else value
        # As one array, the columns of a data frame all take the widest type.
        for dtype in set(value.dtypes) if hasattr(value, "columns") else ():
            self.note_dtype(str(dtype), part)
        try:
            array = np.asanyarray(value) if _is_array_like(value) else _as_object(value)
        except ValueError:
            array = np.array(None)
        kind = array.dtype.kind
        if kind in "iu" and array.size and max(int(array.max()), -int(array.min())) > LARGEST_INTEGER:
            raise UsageError(TOO_LARGE)
        if kind in "biuf" or array.dtype.name == "bfloat16":
            self.note_dtype(array.dtype.name if kind == "V" else _NARROW.get(array.dtype, DOUBLE), part)
            # A masked value is a missing one, and must count as broken.
            return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
        if kind in "UT" or (kind == "O" and all(isinstance(each, str) for each in array.flat)):
            texts = array.ravel().tolist()
            self.note_dtype(TEXT, part)
            codes = {text: code_of(text) for text in set(texts)}
            self.texts |= {code: str(text) for text, code in codes.items()}
            return np.array([codes[text] for text in texts]).reshape(array.shape)
        outcomes = texts_of(value, leading) if _are_objects(array, value) else None
        if outcomes is not None:
            self.has_objects = True
            return self.array(outcomes, part)
        hint = " Is its `return` missing?" if value is None else ""
        raise Unreadable(
            f"The subject returned {reprlib.repr(value)}. It must return {WANTED}; {_BY_A_STATISTIC}.{hint}"
        )

    def note_dtype(self, dtype: str, part: str = "") -> None:
        if dtype in _DTYPES[:-1]:
            self.dtypes[part] = min(self.dtypes.get(part, DOUBLE), dtype, key=_DTYPES.index)

    def dtype(self, component: int | None = None) -> str:
        """Of one component, or the narrowest of all."""
        if component is None or not self.parts:
            return min(self.dtypes.values(), key=_DTYPES.index, default=DOUBLE)
        ends = np.cumsum([math.prod(shape) for _, shape in self.parts])
        return self.dtypes.get(self.parts[int(ends.searchsorted(component, "right"))][0], DOUBLE)

    def order_of(self, other: "Form") -> list[int] | None:
        """Where the other's components lie among these, if it has the same names in another order."""
        if self.labels and other.labels and self.labels != other.labels:
            return other.places_of("A later result", self.labels)
        reordered = self.parts and self.parts != other.parts and set(other.parts or ()) == set(self.parts)
        return places_in(self.names(0), other.names(0)) if reordered else None

    def places_of(self, what: str, labels: tuple[str, ...]) -> list[int] | None:
        """Where these components lie among some labels. None unless both sides have names."""
        if not (labels and (self.labels or any(dict(self.parts or ())))):
            return None
        names = self.names(0)
        if list(labels) == names:
            return list(range(len(names)))
        if sorted(labels) != sorted(names) or len(set(names)) < len(names):
            raise UsageError(
                f"{what} has the labels {', '.join(labels[:8])}, but the subject returns {', '.join(names[:8])}. "
                "Use the same names, or a plain array to go by place."
            )
        return places_in(list(labels), names)

    def add(self, later: "Form") -> None:
        if later.parts is not None:
            self.note_lacking(later.lacking, is_first=self.parts is None)
        if later.parts is not None and later.order_of(self) is None:
            self.labels = later.labels if self.parts is None else self.labels
            self._has(later.parts)
        for part, dtype in later.dtypes.items():
            self.note_dtype(dtype, part)
        self.texts |= later.texts
        self.has_objects |= later.has_objects
        for part, axes in later.axes.items():
            self._has_axes(part, axes)

    def note_lacking(self, lacking: dict[str, list[str]], is_first: bool) -> None:
        if not is_first and lacking != self.lacking:
            before, after = (
                ", ".join(f"no {key} for {names}" for key, names in each.items()) for each in (self.lacking, lacking)
            )
            raise changed_layout(before or "all fields", after or "all fields")
        self.lacking = lacking

    def lacks(self, key: str) -> list[bool]:
        """For each component, whether it does not have this field. Empty if all have it."""
        if key not in self.lacking:
            return []
        return [name in self.lacking[key] for name, shape in self.parts or () for _ in range(math.prod(shape))]

    def _has_axes(self, part: str, axes: Axes) -> None:
        if axes:
            require_same_axes("One result", axes, "another", self.axes.setdefault(part, axes))

    def require_axes(self, what: str, axes: Axes, part: str = "") -> None:
        """Refuse something that would be matched by place with a part whose labels differ."""
        require_same_axes(what, axes, f"the subject's {part or 'result'}", self.axes.get(part, []))

    def _has(self, parts: Parts) -> None:
        if self.parts not in (None, parts):
            raise changed_layout(_described(self.parts or ()), _described(parts))
        self.parts = parts

    @property
    def is_named(self) -> bool:
        return bool(self.labels or self.parts)

    def names(self, dimension: int) -> list[str]:
        """Of each component, as a finding calls it."""
        if self.parts:
            return [
                f"{name or 'entry '}{list(index) if index else ''}"
                for name, shape in self.parts
                for index in np.ndindex(shape)
            ]
        return list(self.labels or (f"component {index}" for index in range(dimension)))

    def restored(self, rows: Floats, narrow: bool = False) -> Any:
        """Replicates along the first axis, in the form that the subject gave them; if `narrow`, in its dtype too."""

        def typed(name: str, values: Floats) -> Any:
            dtype = self.dtypes.get(name)
            if dtype == TEXT:
                codes, places = np.unique(values, return_inverse=True)
                return np.array([self.texts.get(code, f"{code:.15g}") for code in codes.tolist()])[places]
            return values.astype(dtype) if narrow and dtype in _NARROW.values() else values

        if not self.parts:
            return typed("", rows)
        ends = np.cumsum([math.prod(shape) for _, shape in self.parts])
        pieces = zip(self.parts, np.split(rows.reshape(len(rows), -1), ends[:-1], axis=1), strict=True)
        named = {name: typed(name, piece.reshape(-1, *shape)) for (name, shape), piece in pieces}
        return named.get("", named)

    def flattened(self, what: str, value: Any) -> Floats:
        """A stated value, such as the truth, with its numbers in the order of the components."""
        if not isinstance(value, Mapping):
            array = finite_array(what, value)
            if array.ndim == 1 and (places := self.places_of(what, labels_of(value))):
                return array[places]
            self.require_axes(what, axes_of(value))
            return array.ravel() if self.parts == (("", array.shape),) else array
        for name, part in leaves(value).items():
            self.require_axes(f"{what}[{name!r}]", axes_of(part), name)
        return np.concatenate(
            [
                np.broadcast_to(_of_shape(what, name, part, shape), shape).ravel()
                for (name, shape), part in self.matched(what, value)
            ]
        )

    def matched(self, what: str, value: Mapping[Any, Any]) -> list[tuple[tuple[str, tuple[int, ...]], Any]]:
        """Each part with its entry in a mapping by name."""
        parts = self.parts or tuple((label, ()) for label in self.labels)
        given = leaves(value)
        is_enough = isinstance(value, OfAllMethods) and parts and given.keys() >= dict(parts).keys()
        if not is_enough and given.keys() != dict(parts).keys():
            raise UsageError(
                f"{what} names {', '.join(given)}, but the subject returns {_described(parts)}. Use the same names."
            )
        return [(part, given[part[0]]) for part in parts]


def _is_array_like(value: Any) -> bool:
    """NumPy would read any container with a length as a list, and so a graph as its nodes alone."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Sequence) or hasattr(value, "__array__") or not hasattr(value, "__len__")


def _as_object(value: Any) -> Any:
    array = np.empty((), dtype=object)
    array[()] = value
    return array


def _are_objects(array: Any, value: Any) -> bool:
    """None, and numbers that are no doubles, are far more often a mistake than an outcome."""
    is_ragged = array.shape == () and isinstance(value, list | tuple)
    return is_ragged or not all(each is None or isinstance(each, numbers.Number) for each in array.flat)


def code_of(text: str) -> float:
    """A number in [0, 1) that stands for the text in every process."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return (int.from_bytes(digest, "little") >> 11) / 2**53


def places_in(names: list[str], wanted: list[str]) -> list[int]:
    places = {name: place for place, name in enumerate(names)}
    return [places[name] for name in wanted]


def leaves(value: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The entries of nested mappings, under names such as layer.weight."""
    found: dict[str, Any] = {}
    for key, part in value.items():
        found |= leaves(part, f"{prefix}{key}.") if isinstance(part, Mapping) else {f"{prefix}{key}": part}
    return found


def changed_layout(before: str, after: str) -> UsageError:
    return Unreadable(
        f"The subject returned {before}, and later {after}. It must return the same form every time, {_BY_A_STATISTIC}."
    )


def _of_shape(what: str, name: str, value: Any, shape: tuple[int, ...]) -> Floats:
    array = finite_array(f"{what}[{name!r}]", value)
    if array.shape not in ((), shape):
        raise UsageError(f"{what}[{name!r}] has shape {array.shape}, but the subject's has shape {shape}.")
    return array


def _described(parts: Parts) -> str:
    words = [f"{name or 'an array'}{f' of shape {shape}' if shape else ''}" for name, shape in parts]
    return ", ".join(words) or "values with no names"
