"""The data of a figure, which evidence stores and a report draws."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esseen.errors import UsageError
from esseen.reports.kinds import NEEDS

if TYPE_CHECKING:
    import xarray as xr

_MOST_POINTS = 20_000
_MOST_SERIES = 6


@dataclass(frozen=True)
class Figure:
    """The figure on a claim's card. Make one with `Figure.plot`, and give it to a `Look`.

    It holds numbers and no picture, so the evidence keeps it and the report draws it in the reader's theme.

    Attributes:
        kind: Names the way to draw it. An unknown kind is refused.
        columns: Numbers by name, all of one length.
        values: Single numbers and texts by name.
    """

    kind: str
    columns: Mapping[str, Any]
    values: Mapping[str, float | str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind not in NEEDS:
            raise UsageError(f"No figure is of the kind {self.kind!r}. Make your own with Figure.plot(x, y).")
        for needed, given in zip(NEEDS[self.kind], (self.columns, self.values), strict=True):
            missing = [name for name in needed.split() if name not in given]
            if missing:
                raise UsageError(f"A {self.kind} figure needs {', '.join(missing)}. Figure.plot(x, y) needs no more.")

    @classmethod
    def plot(
        cls,
        x: ArrayLike,
        y: ArrayLike | Mapping[str, ArrayLike],
        *,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        claimed: ArrayLike | None = None,
        x_label: str = "",
        y_label: str = "",
        caption: str = "",
        log_x: bool = False,
        log_y: bool = False,
    ) -> Self:
        """Measured values against x, beside the claimed ones. Points are joined in the order given.

        Args:
            x: The horizontal place of each point: up to 20,000 numbers.
            y: A value for each x, or a mapping from up to six names to such values. NaN leaves a gap.
            lower: The lower ends of an interval about `y`, or about its first series.
            upper: The upper ends of that interval.
            claimed: What the claim expects: one number, or one for each x. It is drawn dashed.
            x_label: The name of the horizontal axis.
            y_label: The name of the vertical axis.
            caption: Stands under the figure.
            log_x: The horizontal axis is logarithmic.
            log_y: The vertical axis is logarithmic.

        Example:
            `Figure.plot([1, 2, 3], [0.1, 0.9, 0.2], claimed=[0, 1, 0], x_label="order", y_label="moment")`
        """
        places = _numbers("x", x, np.size(np.asarray(x, dtype=object)))
        named = {str(name): each for name, each in y.items()} if isinstance(y, Mapping) else {"measured": y}
        if not (0 < len(places) <= _MOST_POINTS and 0 < len(named) <= _MOST_SERIES):
            raise UsageError(
                f"A figure takes 1 to {_MOST_POINTS:,} points and 1 to {_MOST_SERIES} series, not {len(places):,} and "
                f"{len(named)}. Plot a summary, such as quantiles."
            )
        count = len(places)
        series = {index: _numbers("y", each, count) for index, each in enumerate(named.values())}
        series |= {} if claimed is None else {-1: _numbers("claimed", claimed, count)}
        columns = {
            "series": np.repeat(list(series), count),
            "x": np.tile(places, len(series)),
            "y": np.concatenate(list(series.values())),
        }
        for name, end, open_end in [("lower", lower, -np.inf), ("upper", upper, np.inf)]:
            columns[name] = np.full(count * len(series), open_end)
            columns[name][:count] = open_end if end is None else _numbers(name, end, count)
        texts = {"names": json.dumps(list(named)), "x_label": str(x_label), "y_label": str(y_label)}
        return cls("plot", columns, {**texts, "caption": str(caption), "log_x": bool(log_x), "log_y": bool(log_y)})

    def to_json(self) -> dict[str, Any]:
        """The kind, the columns as lists, and the values."""
        columns = {name: np.asarray(column, dtype=float).tolist() for name, column in self.columns.items()}
        values = {name: value if isinstance(value, str) else float(value) for name, value in self.values.items()}
        return {"kind": self.kind, "columns": columns, "values": values}

    def to_dataset(self) -> "xr.Dataset":
        """The columns as variables, and the kind and the values as attributes."""
        import xarray as xr  # It takes half a second to import.

        stored = self.to_json()
        columns = {name: ("point", column) for name, column in stored["columns"].items()}
        return xr.Dataset(columns, attrs={"kind": self.kind, **stored["values"]})


def _numbers(name: str, given: ArrayLike, count: int) -> NDArray[np.float64]:
    try:
        return np.broadcast_to(np.asarray(given, dtype=np.float64), (count,)).copy()
    except (TypeError, ValueError):
        raise UsageError(f"In a figure, {name} must be a flat list with a number for each point.") from None
