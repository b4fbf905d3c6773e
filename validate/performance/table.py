"""The performance of some methods in some conditions, as data, tables and plots."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from esseen.arguments import one_of
from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.performance import tables
from esseen.performance.measures import MEASURES, Cell, Label
from esseen.stats.coverage import limits_of
from esseen.stats.sentences import percent

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_USUAL = ("bias", "empse", "modelse", "rmse", "cover", "power")
_MOST_VALUES = 10**8
_MOST_SHOWN = 200
_PLOTS = ("nested_loop", "zip", "lollipop", "heat", "power")
NOTE = "In brackets: the Monte Carlo standard error."

File = str | os.PathLike[str] | None


@dataclass(frozen=True, repr=False, eq=False)
class Performance:
    """What `Experiment.performance` and `esseen.assess` give.

    Attributes:
        cells: One for each method in each condition.
        level: That of the intervals.
        findings: The claims that `assess` has judged.
        cautions: Failures, and whatever else a reader should know.
        stored_cautions: The same as a report holds them: without the text of any exception, which may be a secret.
    """

    cells: Sequence[Cell]
    level: float
    findings: Sequence[Finding] = ()
    cautions: Sequence[str] = ()
    stored_cautions: Sequence[str] = ()

    @functools.cached_property
    def factors(self) -> dict[str, list[Label]]:
        """The levels of each factor, with the method last."""
        names = sorted(
            dict.fromkeys(name for cell in self.cells for name in cell.group), key=lambda name: name == "method"
        )
        return {name: list(dict.fromkeys(cell.group.get(name, "") for cell in self.cells)) for name in names}

    @functools.cached_property
    def measures(self) -> list[str]:
        """The names of the measures that some cell has."""
        found = dict.fromkeys(name for cell in self.cells for name in cell.measures)
        return [*(name for name in MEASURES if name in found), *(name for name in found if name not in MEASURES)]

    @functools.cached_property
    def data(self) -> "xr.Dataset":
        """`value` and `mcse`, over measure, method and each factor. What was not measured is NaN."""
        import xarray as xr

        axes: dict[str, Sequence[Label]] = {
            "measure": self.measures,
            **dict(list(self.factors.items())[-1:]),
            **self.factors,
        }
        if math.prod(shape := [len(labels) for labels in axes.values()]) > _MOST_VALUES:
            raise UsageError("These conditions are too far from a full grid for one array. Use to_frame().")
        arrays = np.full((2, *shape), np.nan)
        places = {name: {label: place for place, label in enumerate(labels)} for name, labels in axes.items()}
        for cell in self.cells:
            at = [places[name][cell.group.get(name, "")] for name in list(axes)[1:]]
            for name, figures in cell.measures.items():
                arrays[(slice(None), places["measure"][name], *at)] = figures  # type: ignore[index]
        coordinates = {name: _coordinate(labels) for name, labels in axes.items()}
        return xr.Dataset({"value": (list(axes), arrays[0]), "mcse": (list(axes), arrays[1])}, coordinates)

    def to_frame(self) -> Any:
        """A data frame with a row for each cell and measure: the factors, the method, `measure`, `value` and `mcse`."""
        import pandas as pd

        rows = [
            [*(cell.group.get(factor, "") for factor in self.factors), name, *cell.measures[name]]
            for cell in self.cells
            for name in self.measures
            if name in cell.measures
        ]
        return pd.DataFrame(rows, columns=[*self.factors, "measure", "value", "mcse"])

    def to_csv(self, path: File = None) -> str:
        """`to_frame` as text, which is also written if there is a path. No label opens as a formula."""
        frame = self.to_frame().map(_as_text).rename(columns=_as_text)
        return _written(frame.to_csv(index=False, lineterminator="\n"), path)

    def to_latex(self, path: File = None, *, measures: Sequence[str] | None = None, mcse: bool = True) -> str:
        """A table for the booktabs package, with a row for each cell.

        By default it has the usual measures. If any replicate failed, it always has `failed` too.
        """
        return _written(tables.latex(self.grid(measures, mcse), len(self.factors)), path)

    def to_markdown(self, path: File = None, *, measures: Sequence[str] | None = None, mcse: bool = True) -> str:
        """As `to_latex`, in Markdown."""
        return _written(tables.markdown(self.grid(measures, mcse), len(self.factors)), path)

    def grid(self, measures: Sequence[str] | None = None, mcse: bool = True) -> tables.TextRows:
        """The header and the rows of those tables, as texts."""
        if measures is None:
            measures = [name for name in _USUAL if name in self.measures]
            measures = ["mean", *measures] if "mean" in self.measures and "bias" not in measures else measures
        chosen = [self._given(name) for name in ([measures] if isinstance(measures, str) else measures)]
        # The other measures leave those replicates out, and may owe all their bias to that.
        if "failed" not in chosen and any(cell.measures["failed"][0] for cell in self.cells):
            chosen.append("failed")
        return tables.grid_of(self.cells, list(self.factors), chosen, mcse)

    def _given(self, measure: str) -> str:
        if measure not in self.measures:
            causes = self.cautions[:3] if measure in MEASURES else []
            words = f"No cell has the measure {measure!r}. The methods give {', '.join(self.measures)}."
            raise UsageError(" ".join([words, *causes]))
        return measure

    def __repr__(self) -> str:
        header, rows = self.grid()
        text = tables.plain((header, rows[:_MOST_SHOWN]), len(self.factors))
        return "\n".join([text, *self._notes()])

    def _repr_html_(self) -> str:
        from esseen.reports.page import render_table

        header, rows = self.grid()
        return render_table(header, rows[:_MOST_SHOWN], self._notes())

    def _notes(self) -> list[str]:
        more = [f"to_frame() has {len(self.cells) - _MOST_SHOWN:,} more rows."] if len(self.cells) > _MOST_SHOWN else []
        return [*more, NOTE, *self.cautions, *(repr(finding) for finding in self.findings if not finding.as_expected)]

    def plot(self, kind: str, measure: str | None = None, *, along: str | None = None, **levels: Any) -> "Figure":
        """A matplotlib figure: "nested_loop", "lollipop" or "heat" of a measure, "zip", or a "power" curve.

        Args:
            along: For a power curve, the numeric factor on its axis. By default the one with the most levels.
            levels: Keep only the cells with these levels, or with one of a list of them.
        """
        from esseen.reports import plots

        one_of("kind", kind, _PLOTS)
        usual = {"power": "power", "zip": "cover"}.get(kind, self.measures[0])
        measure = self._given(measure or usual)
        cells = [cell for cell in self._chosen(levels) if measure in cell.measures]
        *factors, method = list(self.factors) or [""]
        factors = [name for name in factors if len({cell.group.get(name) for cell in cells}) > 1]
        points = [
            plots.Point(
                tuple(cell.group.get(name, "") for name in factors),
                str(cell.group.get(method, "")),
                *cell.measures[measure],
            )
            for cell in cells
        ]
        target = {
            "bias": 0.0,
            "rbias": 0.0,
            "medbias": 0.0,
            "relerror": 0.0,
            "cover": self.level,
            "becover": self.level,
        }
        view = plots.View(points, factors, measure, target.get(measure))
        most = plots.MOST_CELLS[kind]
        if most < len(cells):
            raise UsageError(
                f"A {kind} plot shows at most {most} cells, not {len(cells):,}. Choose some by their levels."
            )
        if kind == "zip":
            figure = plots.zip_plot(view, [self._intervals(cell) for cell in cells])
        elif kind == "power":
            figure = plots.curves(view, self._axis(cells, factors, along))
        else:
            figure = {"nested_loop": plots.nested_loop, "lollipop": plots.lollipop, "heat": plots.heat_map}[kind](view)
        if measure != "failed" and (worst := max((cell.measures["failed"][0] for cell in cells), default=0)):
            plots.add_note(figure, f"Failed replicates are left out: up to {percent(worst, 2)} of a cell.")
        return figure

    def _chosen(self, levels: dict[str, Any]) -> list[Cell]:
        wanted = {name: list(each) if isinstance(each, list | tuple) else [each] for name, each in levels.items()}
        for name, labels in wanted.items():
            if any(label not in self.factors.get(name, ()) for label in labels):
                raise UsageError(
                    f"No cell has {name} = {levels[name]!r}. The factors and their levels are {self.factors}."
                )
        return [cell for cell in self.cells if all(cell.group.get(name) in labels for name, labels in wanted.items())]

    def _intervals(self, cell: Cell) -> tuple[Any, Any]:
        """Less the truth."""
        lower, upper = limits_of(cell.columns, self.level, cell.columns.get("df")) or (np.nan, np.nan)
        return lower - cell.columns["truth"], upper - cell.columns["truth"]

    def _axis(self, cells: Sequence[Cell], factors: Sequence[str], along: str | None) -> int:
        numeric = [name for name in factors if not any(isinstance(cell.group.get(name, ""), str) for cell in cells)]
        if not numeric or (along is not None and along not in numeric):
            raise UsageError(f"A curve needs along= a factor with several numbers for levels. Those are {numeric}.")
        return factors.index(along or max(numeric, key=lambda name: len(self.factors[name])))


def _coordinate(labels: Sequence[Label]) -> Any:
    mixed = len({isinstance(label, str) for label in labels}) > 1
    return np.array(labels, dtype=object if mixed else None)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def _written(text: str, path: File) -> str:
    if path is not None:
        try:
            Path(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
    return text
