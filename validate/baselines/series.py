"""The series of numbers that a baseline takes from a sample, and how their first values are stored."""

import base64
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from esseen.baselines.pins import SizePin, series_name
from esseen.stats.coverage import limits_of, misses
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.studies.values.flattening import places_in

Values = NDArray[Any]
SeriesByName = dict[str, Values]
"""For each component its `values` (errors, if there is a truth), `misses`, `widths` and `pvalues`, as far as it has.

The `failures` are the same for all components, and stand under the first. A chain also has `starts` and `ends`.
"""

_LEVEL = 0.95
_ENDS = ("lower", "upper")


def is_estimator(sample: Sample) -> bool:
    return sample.stated_truth is not None and "estimate" in sample


def names_of(sample: Sample) -> tuple[str, ...]:
    return tuple(sample.names) if sample.form.is_named else ()


def places_of(sample: Sample, old: SizePin | None) -> list[int]:
    """Where each component of the pin lies in the sample: by name if the pin has names, and otherwise by place."""
    if old and old.names and old.names != names_of(sample):
        return places_in(sample.names, list(old.names))
    return list(range(sample.dimension))


def truth_of(sample: Sample, old: SizePin | None = None) -> tuple[float, ...]:
    if sample.stated_truth is None:
        return ()
    return tuple(np.broadcast_to(sample.centred().truth, sample.dimension)[places_of(sample, old)].tolist())


def series_of(study: Study, sample: Sample, old: SizePin | None = None) -> SeriesByName:
    """Given its pin, they mean what they meant there: it decides the order of components, and which fields count.

    Finished rows may be sorted. They are shuffled, since guards take any part of a series for a random sample.
    """
    if old and old.fields is not None:
        sample = replace(sample, fields={key: array for key, array in sample.fields.items() if key in old.fields})
    components = sample.components()
    components = [components[place] for place in places_of(sample, old)]
    open_ends = open_ends_of(components) if old is None or old.open_ends is None else old.open_ends
    # A pin from before format 3 holds the rounding of a constant as if it were noise.
    keeps_rounding = old is not None and old.open_ends is None
    series = {}
    for index, component in enumerate(components):
        is_open = [f"{end} {index}" in open_ends for end in _ENDS]
        for name, values in _of_component(component, is_open, keeps_rounding):
            series[series_name(name, index)] = values
    series[series_name("failures", 0)] = ~sample.intact
    if study.kind.is_finished:
        return {name: np.random.default_rng(0).permutation(values) for name, values in series.items()}
    return series


def open_ends_of(components: Sequence[Sample]) -> tuple[str, ...]:
    """The ends that none of a component's intervals has, each with the component's number."""
    return tuple(
        f"{end} {index}"
        for index, sample in enumerate(components)
        for end in _ENDS
        if sample.fields.keys() & _ENDS and np.isinf(sample.fields.get(end, np.inf)).all()
    )


def _values(sample: Sample, keeps_rounding: bool) -> Values:
    """The errors, or without a truth the estimates. Those that differ only by rounding from their centre equal it."""
    if sample.stated_truth is not None:
        return sample.error if keeps_rounding else sample.rounding.excess(sample.estimate, sample.truth)
    if keeps_rounding or not len(sample.estimate):
        return sample.estimate
    middle = np.quantile(sample.estimate, 0.5, method="lower")
    return np.where(sample.rounding.excess(sample.estimate, middle) == 0, middle, sample.estimate)


def _of_component(sample: Sample, is_open: Sequence[bool], keeps_rounding: bool) -> Iterator[tuple[str, Values]]:
    """Intervals are `lower` and `upper`, and the 95% ones from `se`. `is_open` tells which ends the pin lacks."""
    if "estimate" in sample:
        yield "values", _values(sample, keeps_rounding)
    sample = sample.centred()
    fields = sample.fields
    has_truth = sample.stated_truth is not None
    if "pvalue" in sample:
        yield "pvalues" if "estimate" in sample else "values", sample["pvalue"]
    stated = limits_of({key: fields[key] for key in fields.keys() & {"lower", "upper"}}, _LEVEL)
    if stated:
        if has_truth:
            yield "misses", misses(stated, sample.truth, sample.rounding)
        # A one-sided interval is as wide as its one end is far from the estimate, or else from the truth.
        middle = fields.get("estimate", sample.truth if has_truth else 0.0)
        lower, upper = (np.where(lacks, middle, end) for end, lacks in zip(stated, is_open, strict=True))
        yield "widths", upper - lower
    # About 0, so that a fixed se gives a fixed width to the last bit.
    if (
        "estimate" in sample
        and "se" in sample
        and (reach := limits_of({"estimate": np.zeros(1), "se": sample["se"]}, _LEVEL))
    ):
        prefix = "se " if stated else ""
        if has_truth:
            yield f"{prefix}misses", misses(reach, sample.error)
        yield f"{prefix}widths", reach[1] - reach[0]


def pack(values: Values) -> str:
    """Its type, then the compressed bytes. Single precision serves where it keeps the values apart."""
    kind = "|b1" if values.dtype == bool else "<f8"
    if kind == "<f8":
        with np.errstate(over="ignore"):
            single = values.astype("<f4")
        in_range = (np.isinf(single) == np.isinf(values)).all() and ((single == 0) == (values == 0)).all()
        if in_range and len(np.unique(single)) >= 0.99 * len(np.unique(values)):
            kind = "<f4"
    return f"{kind} {base64.b64encode(zlib.compress(values.astype(kind).tobytes())).decode()}"


def unpack(text: str) -> Values:
    kind, _, content = text.partition(" ")
    return np.frombuffer(zlib.decompress(base64.b64decode(content)), kind)


def paired(series: SeriesByName, stored: Mapping[str, str]) -> tuple[SeriesByName, SeriesByName]:
    """The new and the stored values of the replicates that both have, rounded alike."""
    new = {}
    old = {}
    for name, text in stored.items():
        before = unpack(text)[: len(series[name])]
        with np.errstate(over="ignore"):
            after = series[name][: len(before)].astype(before.dtype)
        kind = bool if before.dtype == bool else float
        new[name], old[name] = after.astype(kind), before.astype(kind)
    return new, old
