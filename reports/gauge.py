"""The small picture of an interval against the range that its claim allows."""

from collections.abc import Mapping
from typing import Any

WIDTH = 160
_KEYS = ("estimate", "lower", "upper", "at_least", "at_most")
_OPEN_ENDS = {"estimate": WIDTH / 2, "lower": 0.0, "upper": WIDTH, "at_least": 0.0, "at_most": WIDTH}


def gauge(measure: Mapping[str, Any]) -> dict[str, float]:
    """Where each number of the measure falls, from 0 to WIDTH. An open end runs to the edge."""
    known = {key: measure[key] for key in _KEYS if measure[key] is not None}
    low, high = min(known.values(), default=0.0), max(known.values(), default=0.0)
    margin = 0.15 * (high - low) or 1.0
    placed = {key: round(WIDTH * (value - low + margin) / (high - low + 2 * margin), 1) for key, value in known.items()}
    return _OPEN_ENDS | placed
