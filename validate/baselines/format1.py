"""Reads a study from a baseline of format 1, which held the largest size alone, and did not say where it was made."""

import base64
import math
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from esseen.baselines.pins import Guard, Pin, SizePin, figure_name, readable, series_name

_TYPES = {"values": "<f8", "misses": "|b1"}


def migrate(name: str, old: Mapping[str, Any]) -> Pin:
    if "unpinned" in old:
        return Pin(name, unpinned=old["unpinned"])
    components = old["components"]
    guards = tuple(guard for index, component in enumerate(components) for guard in _guards(index, component))
    figures = {
        figure_name(figure, guard.components, len(components)): readable(value)
        for guard in guards
        for figure, value in _figures(guard)
    }
    stored = {
        series_name(series, index): f"{_TYPES[series]} {base64.b64encode(zlib.compress(raw)).decode()}"
        for index, component in enumerate(components)
        for series, text in component["paired"].items()
        if (raw := base64.b64decode(text))
    }
    form = (len(components), components[0]["estimator"], None, None)
    return Pin(name, sizes=(SizePin(old["size"], old["replicates"], figures, *form, guards, stored),))


def _guards(index: int, component: Mapping[str, Any]) -> Iterator[Guard]:
    for kind, interval in component["aspects"].items():
        yield Guard(kind, (index,), **interval, unit=component["unit"])
    law = component.get("law")
    if law:
        grid = tuple(law["grid"])
        shares = tuple(law["shares"])
        yield Guard("law", (index,), 0.0, 0.0, law["margin"], law["tolerance"], points=grid, shares=shares)
    misses = component.get("misses")
    if misses:
        yield Guard("coverage", (index,), **misses)


def _figures(guard: Guard) -> Iterator[tuple[str, float]]:
    match guard.kind:
        case "rmse":
            yield "RMSE", math.exp(guard.estimate) * guard.unit
        case "bias":
            yield "absolute bias", guard.estimate * guard.unit
        case "mean":
            yield "mean", guard.estimate * guard.unit
        case "variance":
            yield "standard deviation", math.exp(guard.estimate / 2) * guard.unit
        case "coverage":
            yield "coverage", 1 - guard.estimate
