"""The performance of some methods in some conditions, as data, tables and plots."""

import functools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from esseen.arguments import one_of
from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.performance import tables
from esseen.performance.measures import MEASURES, Cell, Label, incomplete
from esseen.performance.measuring import OwnMeasure, measured, on_common_data_sets, with_own_measure
from esseen.stats.coverage import limits_of
from esseen.stats.sentences import percent

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_USUAL = ("bias", "empse", "modelse", "rmse", "cover", "power")
_MOST_VALUES = 10**8
_MOST_SHOWN = 200
_PLOTS = ("nested_loop", "zip", "lollipop", "heat", "power", "box", "scatter")
# The other measures leave out those replicates, or take them as they are, and may owe all their bias to that.
_NEVER_HIDDEN = {"failed": 0, "warned": 0, "used": 1}
_NOTES_ON_PLOTS = {
    "failed": "Failed replicates are left out: up to {} of a cell.",
    "warned": "Up to {} of a cell warned.",
    "used": "Up to {} of the data sets are not used.",
}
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
        reference: The method that `relprec` compares with, if there is one.
        own: The measures that `with_measures` has added.
    """

    cells: Sequence[Cell]
    level: float
    findings: Sequence[Finding] = ()
    cautions: Sequence[str] = ()
    stored_cautions: Sequence[str] = ()
    reference: Label | None = None
    own: Mapping[str, OwnMeasure] = field(default_factory=dict)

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

    def with_measures(self, measures: Mapping[str, OwnMeasure]) -> "Performance":
        """This performance with further measures, such as `{"mae": lambda rows: abs(rows["error"])}`.

        Each function gets a mapping of a cell's columns: its fields, further numbers, `truth`, `warned` and `error`.
        It also gets any factors that it names. Rows with NaN in a column that it reads are left out. If it returns a
        number for each row, the measure is their mean. If it returns one, its error is from 200 bootstrap samples.
        """
        if not (isinstance(measures, Mapping) and all(isinstance(k, str) and callable(f) for k, f in measures.items())):
            raise UsageError("measures must map names to functions, such as {'mae': lambda rows: abs(rows['error'])}.")
        cells = self.cells
        for name, function in measures.items():
            if name in MEASURES:
                raise UsageError(f"{name!r} is a built-in measure. Give yours another name.")
            cells = [with_own_measure(cell, name, function) for cell in cells]
            if not any(name in cell.measures for cell in cells):
                columns = ", ".join(dict.fromkeys(column for cell in cells for column in cell.columns))
                raise UsageError(f"No cell has the columns that the measure {name!r} reads. They have {columns}.")
        return replace(self, cells=cells, own={**self.own, **measures})

    def common(self, *, without_warnings: bool = False) -> "Performance":
        """This performance on only those data sets of each condition on which all methods worked.

        The measure `used` is their share, while `failed` and `warned` still speak of all data sets.

        Args:
            without_warnings: A method that warned has not worked either.
        """
        cells = measured(on_common_data_sets(self.cells, without_warnings), self.level, self.reference)
        return replace(self, cells=cells, own={}).with_measures(self.own)

    def replicates(self) -> Any:
        """A data frame with a row for each replicate of each cell.

        It has the factors, the method, the number of the `replicate`, its fields and further numbers, the `truth`, and
        whether it `failed` or `warned`. A factor that has the name of one of those is called such as "factor truth".
        """
        import pandas as pd

        counts = [cell.rows for cell in self.cells]
        names = dict.fromkeys(name for cell in self.cells for name in cell.columns)
        numbers = [np.arange(cell.rows) if cell.data_sets is None else cell.data_sets for cell in self.cells]
        columns = {"replicate": np.concatenate(numbers)} | {
            f"extra {name}" if name in ("replicate", "failed") else name: np.concatenate(
                [cell.columns.get(name, np.full(cell.rows, np.nan)) for cell in self.cells]
            )
            for name in names
        }
        columns["failed"] = np.concatenate([incomplete(cell.columns) for cell in self.cells])
        if "warned" in columns:
            columns["warned"] = columns.pop("warned") > 0
        labels = pd.DataFrame([cell.group for cell in self.cells], columns=list(self.factors))
        labels = labels.rename(columns={name: f"factor {name}" for name in columns})
        return labels.loc[labels.index.repeat(counts)].reset_index(drop=True).assign(**columns)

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

    def to_latex(
        self, path: File = None, *, measures: Sequence[str] | None = None, mcse: bool = True, wide: bool = False
    ) -> str:
        """A table for the booktabs package, with a row for each cell, or if `wide` with the methods side by side.

        By default it has the usual measures and your own. It always has `failed` and `warned` too, unless they are 0.
        """
        return _written(self._table(tables.latex, measures, mcse, wide), path)

    def to_markdown(
        self, path: File = None, *, measures: Sequence[str] | None = None, mcse: bool = True, wide: bool = False
    ) -> str:
        """As `to_latex`, in Markdown."""
        return _written(self._table(tables.markdown, measures, mcse, wide), path)

    def _table(self, write: Callable[..., str], measures: Sequence[str] | None, mcse: bool, wide: bool) -> str:
        grid = self.grid(measures, mcse)
        if not (wide and self.factors):
            return write(grid, len(self.factors))
        grid, groups = tables.side_by_side(grid, len(self.factors))
        return write(grid, len(self.factors) - 1, groups)

    def grid(self, measures: Sequence[str] | None = None, mcse: bool = True) -> tables.TextRows:
        """The header and the rows of those tables, as texts."""
        if measures is None:
            measures = [*(name for name in _USUAL if name in self.measures), *self.own]
            measures = ["mean", *measures] if "mean" in self.measures and "bias" not in measures else measures
        chosen = [self._given(name) for name in ([measures] if isinstance(measures, str) else measures)]
        chosen += [name for name in _NEVER_HIDDEN if name not in chosen and _worst(self.cells, name)]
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

        "box" shows the estimates, and "scatter" shows each method's against the reference method's.

        A plot takes at most this many cells: 20,000 for "nested_loop", 2,000 for "heat" and "power", 400 for "box", 120
        for "lollipop", and 48 for "zip" and "scatter".

        Args:
            along: For a power curve, the numeric factor on its axis. By default the one with the most levels.
            levels: Keep only the cells with these levels, or with one of a list of them.
        """
        from esseen.reports import plots

        one_of("kind", kind, _PLOTS)
        usual = {"power": "power", "zip": "cover", "box": "empse", "scatter": "empse"}.get(kind, self.measures[0])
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
        elif kind == "box":
            figure = plots.boxes(view, [plots.Estimates.of(cell.columns) for cell in cells])
        elif kind == "scatter":
            figure = plots.scatter(view, *self._against_the_reference(cells, points))
        elif kind == "power":
            figure = plots.curves(view, self._axis(cells, factors, along))
        else:
            figure = {"nested_loop": plots.nested_loop, "lollipop": plots.lollipop, "heat": plots.heat_map}[kind](view)
        notes = [
            words.format(percent(worst, 2))
            for name, words in _NOTES_ON_PLOTS.items()
            if name != measure and (worst := _worst(cells, name))
        ]
        if notes:
            plots.add_notes(figure, notes)
        return figure

    def _against_the_reference(self, cells: Sequence[Cell], points: Sequence[Any]) -> tuple[str, list[Any]]:
        """The reference method, or else the first shown; and its estimates paired with those of each other cell."""
        methods = [point.method for point in points]
        reference = str(self.reference) if str(self.reference) in methods else methods[0]
        bases = {point.levels: cell for cell, point in zip(cells, points, strict=True) if point.method == reference}
        panels = []
        for cell, point in zip(cells, points, strict=True):
            base = bases.get(point.levels)
            if base and base is not cell:
                pairs = cell.pairs_with(base)
                if pairs is None:
                    raise UsageError("A scatter plot pairs rows by their data set. Give replicate= its column.")
                panels.append((point, base.columns["estimate"][pairs[1]], cell.columns["estimate"][pairs[0]]))
        if not panels:
            raise UsageError("A scatter plot compares two or more methods that estimate the same thing.")
        return reference, panels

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


def _worst(cells: Sequence[Cell], name: str) -> float:
    """The largest share of a cell's replicates that failed, that warned, or that were not used."""
    ideal = _NEVER_HIDDEN[name]
    return max((abs(cell.measures[name][0] - ideal) for cell in cells if name in cell.measures), default=0)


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
