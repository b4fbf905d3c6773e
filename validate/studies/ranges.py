"""The values that the parameters of a searched study may take, and the points that are drawn from them."""

import itertools
import math
import numbers
import reprlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from esseen.arguments import accepts, number, one_of, true_or_false
from esseen.errors import UsageError
from esseen.studies.parameters import Parameters, names_taken
from esseen.studies.replicates.streams import generator, stream_words

_SCALES: dict[str, tuple[Callable[[float], float], Callable[[float], float]]] = {
    "linear": (float, float),
    "log": (math.log, math.exp),
    "logit": (special.logit, special.expit),
}
# Samplers and formulas branch at these.
_BRANCH_POINTS = (1, 0, 2, 0.5)
_EXAMPLES = 256


@dataclass(frozen=True)
class Range:
    """All numbers from `low` to `high`, both included, as the values of one parameter in `over=`.

    Attributes:
        scale: The points are spread evenly on this scale: "linear"; "log", for a range of many powers of ten; or
            "logit", for a probability. A share of the range is measured on it too.
        integer: Only the whole numbers. The subject gets them as `int`.
    """

    low: float
    high: float
    scale: str = "linear"
    integer: bool = False

    def __post_init__(self) -> None:
        low = number("The low end of a Range", self.low)
        high = number("The high end of a Range", self.high)
        one_of("The scale of a Range", self.scale, tuple(_SCALES))
        if low >= high:
            raise UsageError(f"The range from {low:g} to {high:g} is empty. Give the lower end first, or a list.")
        if self.scale == "log" and low <= 0:
            raise UsageError(
                f"A log range cannot reach {low:g}. Start it above 0, as at 1e-9, and check 0 itself with where()."
            )
        if self.scale == "logit" and not (low > 0 and high < 1):
            raise UsageError(f"A logit range lies strictly between 0 and 1, not from {low:g} to {high:g}.")
        if true_or_false("integer", self.integer) and (low % 1 or high % 1):
            raise UsageError(f"A range of whole numbers needs whole ends, not {low:g} and {high:g}.")

    def __str__(self) -> str:
        details = [] if self.scale == "linear" else [f"{self.scale} scale"]
        if self.integer:
            details.append("whole numbers")
        return f"{self.low:.12g} to {self.high:.12g}" + (f" ({', '.join(details)})" if details else "")

    def at(self, place: float) -> float:
        """The value at a place from 0 to 1 along the scale. A whole number owns the stretch up to the next."""
        start, end = self._scaled_ends()
        value = float(_SCALES[self.scale][1](start * (1 - place) + end * place))
        return self._typed(min(max(math.floor(value) if self.integer else value, self.low), self.high))

    def place_of(self, value: float) -> float:
        start, end = self._scaled_ends()
        # Halves, since the whole width may overflow.
        return float((_SCALES[self.scale][0](value) / 2 - start / 2) / (end / 2 - start / 2))

    def landmarks(self) -> list[float]:
        """The ends, and the branch points between them."""
        return self._within([self.low, self.high, *_BRANCH_POINTS])

    def simpler(self, value: float) -> list[float]:
        """The values that a reader would rather see than this one, the simplest first."""
        size = math.floor(math.log10(abs(value))) if value else 0
        powers = [math.copysign(float(f"1e{power}"), value) for power in (size, size + 1)]
        rounded = [float(f"{value:.{digits}g}") for digits in (1, 2, 3, 5)]
        # A probability near 1 is simple if its distance from 1 is.
        if self.scale == "logit" and value > 0.5:
            rounded = [round(value, digits) for digits in range(1, 16)]
        candidates = self._within([*_BRANCH_POINTS, *powers, *rounded])
        return list(itertools.takewhile(lambda candidate: candidate != value, candidates))

    def simple_near(self, value: float, place: float, within: float) -> float:
        """The simplest stand-in for a value that lies `within` so much of a place, or else the value itself."""
        return next((each for each in self.simpler(value) if abs(self.place_of(each) - place) < within), value)

    def _scaled_ends(self) -> tuple[float, float]:
        scaled = _SCALES[self.scale][0]
        return scaled(self.low), scaled(self.high + 1 if self.integer else self.high)

    def _within(self, values: Sequence[float]) -> list[float]:
        inside = (value for value in values if self.low <= value <= self.high and not (self.integer and value % 1))
        return list(dict.fromkeys(map(self._typed, inside)))

    def _typed(self, value: float) -> float:
        return int(value) if self.integer else float(value)


@dataclass(frozen=True)
class Listed:
    """Values that are each as likely, the simplest first. Those of a strategy are examples, and not all there are."""

    values: Sequence[Any]
    is_complete: bool = True

    def __str__(self) -> str:
        return reprlib.repr(list(self.values)) if self.is_complete else "examples of a Hypothesis strategy"

    def at(self, place: float) -> Any:
        return self.values[min(int(place * len(self.values)), len(self.values) - 1)]

    def place_of(self, value: Any) -> float:
        return (self.index(value) + 0.5) / len(self.values)

    def landmarks(self) -> list[Any]:
        """The first and the last. Hypothesis begins with its simplest example."""
        return [self.values[0], self.values[-1]]

    def simpler(self, value: Any) -> list[Any]:
        return list(self.values[: min(self.index(value), 8)])

    def index(self, value: Any) -> int:
        """Where this very object stands in the list. Arrays cannot be compared for equality."""
        return next(index for index, each in enumerate(self.values) if each is value)


@dataclass(frozen=True)
class Drawn:
    """The values that a function gives, from `rng` and the earlier parameters that it names."""

    function: Callable[..., Any]
    earlier: Sequence[str]

    def __str__(self) -> str:
        return "drawn by a function"


@dataclass(frozen=True)
class Point:
    """A value for each parameter. `number` picks the random numbers of those that a function draws."""

    values: Parameters
    number: int


class Space:
    """The parameters of `over=`, in their order. The seed and the name decide which points are drawn."""

    def __init__(self, over: Mapping[str, Any], seed: int, name: str) -> None:
        self._seed = seed
        self._name = name
        self.axes: dict[str, Range | Listed | Drawn] = {}
        for parameter, values in over.items():
            self.axes[parameter] = _axis(parameter, values, list(self.axes), seed)

    @property
    def steerable(self) -> dict[str, Range | Listed]:
        """The parameters whose value can be chosen. Each of the others follows from a function."""
        return {name: axis for name, axis in self.axes.items() if not isinstance(axis, Drawn)}

    @property
    def count(self) -> float:
        """How many points there are: a whole number if every parameter has a list, and otherwise inf."""
        lists = [axis for axis in self.axes.values() if isinstance(axis, Listed) and axis.is_complete]
        return math.prod(len(axis.values) for axis in lists) if len(lists) == len(self.axes) else math.inf

    @property
    def is_sampled_fairly(self) -> bool:
        """Whether `spread` speaks for the whole range. The examples of a strategy speak only for themselves."""
        return not any(isinstance(axis, Listed) and not axis.is_complete for axis in self.axes.values())

    def every_point(self) -> list[Point]:
        """All points of a space that has only lists."""
        lists = [axis.values for axis in self.axes.values() if isinstance(axis, Listed)]
        rows = itertools.product(*lists)
        return [Point(dict(zip(self.axes, row, strict=True)), index) for index, row in enumerate(rows)]

    def spread(self, count: int) -> list[Point]:
        """Independent points in random order, one from each of `count` equal strata of the first steerable axis."""
        places = _stratified(self._generator("strata", 0), count)
        first = list(self.steerable.items())[:1]
        return [self.point(index, {name: axis.at(place) for name, axis in first}) for index, place in enumerate(places)]

    def landmarks(self, first_number: int, repeats: int, most_crossed: int) -> list[Point]:
        """Each end and branch point, `repeats` times with the other parameters spread over their ranges.

        Then all combinations of those, or else of the ends alone, if there are at most `most_crossed`.
        """
        steerable = self.steerable
        rng = self._generator("landmarks", 0)
        chosen = []
        for name, axis in steerable.items():
            for value in axis.landmarks():
                places = {other: _stratified(rng, repeats) for other in steerable}
                for repeat in range(repeats if len(self.axes) > 1 else 1):
                    chosen.append(
                        {other: steerable[other].at(places[other][repeat]) for other in places} | {name: value}
                    )
        every = [axis.landmarks() for axis in steerable.values()]
        for marks in (every, [each[:2] for each in every]):
            if len(marks) > 1 and math.prod(map(len, marks)) <= most_crossed:
                chosen += [dict(zip(steerable, row, strict=True)) for row in itertools.product(*marks)]
                break
        return [self.point(index, values) for index, values in enumerate(chosen, first_number)]

    def simple_point(self, number: int, place: float) -> Point:
        """A point with short values, near this place along each steerable parameter."""
        chosen = {}
        for name, axis in self.steerable.items():
            value = axis.at(place)
            chosen[name] = axis.simple_near(value, place, 0.05) if isinstance(axis, Range) else value
        return self.point(number, chosen)

    def moved(self, point: Point, name: str, value: Any) -> Point:
        """The point with one value changed. The functions draw again, so that their values still fit."""
        return self.point(point.number, {each: point.values[each] for each in self.steerable} | {name: value})

    def point(self, number: int, chosen: Parameters) -> Point:
        """The point with these values, and with the other parameters drawn at random."""
        values: dict[str, Any] = {}
        for name, axis in self.axes.items():
            if name in chosen:
                values[name] = chosen[name]
            elif isinstance(axis, Drawn):
                value = axis.function(self._generator(name, number), **{each: values[each] for each in axis.earlier})
                values[name] = value.item() if isinstance(value, np.generic) else value
            else:
                values[name] = axis.at(self._generator(name, number).random())
        return Point(values, number)

    def _generator(self, purpose: str, number: int) -> np.random.Generator:
        return generator(stream_words(self._seed, f"{self._name} (points, {purpose})", None, number, 1)[0])


def _stratified(rng: np.random.Generator, count: int) -> list[float]:
    """One place from each of `count` equal parts of the way from 0 to 1, in random order."""
    return list(map(float, (rng.permutation(count) + rng.random(count)) / count))


def _axis(name: str, values: Any, earlier: Sequence[str], seed: int) -> Range | Listed | Drawn:
    if not (isinstance(name, str) and name.isidentifier()):
        raise UsageError(f"Each key of over= must be the name of an argument of the subject, not {name!r}.")
    if isinstance(values, Range | Listed | Drawn):
        return values
    # Whoever has a strategy has imported Hypothesis, which esseen does not need otherwise.
    strategies = sys.modules.get("hypothesis.strategies")
    if strategies and isinstance(values, strategies.SearchStrategy):
        return Listed(list(_examples(values, seed)), is_complete=False)
    if callable(values):
        taken = names_taken(values, earlier)
        if not accepts(values, "rng", **dict.fromkeys(taken)):
            raise UsageError(
                f"The function for {name} in over= must take rng, and then only names that come before it."
            )
        return Drawn(values, taken)
    if isinstance(values, tuple) and len(values) == 2 and all(isinstance(end, numbers.Real) for end in values):
        raise UsageError(f"For {name}, write Range{values} for all numbers between, or {list(values)} for those two.")
    if not isinstance(values, list | tuple | range | np.ndarray):
        raise UsageError(
            f"{name} in over= needs a Range, a list, a function of rng or a Hypothesis strategy, not {values!r}."
        )
    if not len(values):
        raise UsageError(f"The list for {name} in over= is empty. Give it at least one value.")
    if isinstance(values, range) and len(values) > 10**6:
        raise UsageError(f"For so many whole numbers, give {name} a Range(low, high, integer=True).")
    return Listed([each.item() if isinstance(each, np.generic) else each for each in values])


def _examples(strategy: Any, seed: int) -> Iterator[Any]:
    import hypothesis

    found: list[Any] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategy)
    def collect(example: Any) -> None:
        found.append(example)

    collect()
    return iter(found)
