"""The figure of a search: how suspect each point was, along one parameter or over the two that matter most."""

import json

import numpy as np

from esseen.arguments import Floats
from esseen.checks.searching.record import Record
from esseen.stats.figure import Figure
from esseen.studies.parameters import shown
from esseen.studies.ranges import Listed, Range, Space

_BINS = 6
_TICKS = 5
# A figure shows scores up to this, so that one gross fault does not flatten the rest.
_LARGEST_SHOWN = 12.0


def map_of(record: Record, space: Space) -> Figure | None:
    """Each point is at its place from 0 to 1 along a parameter. There is no map if functions draw them all."""
    if not (space.steerable and record.probes):
        return None
    apart = {point.number for point, _ in record.set_apart}
    rows = [
        (each.task.point, each.score, "apart" if number in apart else "probed")
        for number, each in record.probes.items()
    ]
    # The simplest failing point has the number of the one that it was moved from, and takes its score.
    for each in [record.refuted] if record.refuted else record.about_the_subject:
        rows.append((each.point, record.probes[each.point.number].score, "refuted" if record.refuted else "judged"))
    scores = np.clip([score for _, score, _ in rows], -_LARGEST_SHOWN, _LARGEST_SHOWN)
    places = {
        name: np.array([axis.place_of(point.values[name]) for point, _, _ in rows])
        for name, axis in space.steerable.items()
    }
    most_telling = sorted(places, key=lambda name: -_explained(places[name], scores))[:2]
    names = [name for name in places if name in most_telling]
    columns = {"x": places[names[0]], "y": places[names[-1]], "score": scores}
    columns |= {role: np.array([row[2] == role for row in rows]) for role in ("apart", "judged", "refuted")}
    axes = [{"name": name, "ticks": _ticks(space.steerable[name])} for name in names]
    return Figure("map", columns, {"axes": json.dumps(axes)})


def _explained(places: Floats, scores: Floats) -> float:
    """The variance of the scores between stretches of one parameter."""
    bins = np.minimum((places * _BINS).astype(int), _BINS - 1)
    means = np.bincount(bins, scores) / np.maximum(np.bincount(bins), 1)
    return float(means[bins].var())


def _ticks(axis: Range | Listed) -> list[tuple[float, str]]:
    """A few simple values with their places, spread over the axis."""
    values = []
    for place in np.linspace(0, 1, _TICKS).tolist():
        value = axis.at(place)
        values.append(axis.simple_near(value, place, 0.06) if isinstance(axis, Range) else value)
    return list({axis.place_of(value): shown(value) for value in values}.items())
