"""evidence.nc: a NetCDF file that holds all that a report shows, and that xarray opens as a DataTree.

/            attributes `generator`, `format`, and `summary` (the text of summary.json)
/measures    one row for each interval of each claim
/figures/*   one group for each kind of figure: a table in which the column `claim` indexes the summary's claims
/plots/S-N   plot N of section S of the summary, both counted from 0

It is written and read with h5netcdf alone, since importing xarray would take longer than a small run does.

A row of /measures has `claim`, `name`, `estimate`, `lower`, `upper`, `at_least` and `at_most`.
"""

import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from esseen.errors import UsageError
from esseen.reports.reading import Evidence
from esseen.results.records import FORMAT, FigureData, Summary

_NUMBERS = ("estimate", "lower", "upper", "at_least", "at_most")


def evidence_file(
    summary: Summary, figures: Mapping[str, FigureData], plots: Mapping[str, FigureData] | None = None
) -> bytes:
    """It is made in memory, because HDF5 does not survive a full disk cleanly."""
    # A group for each kind rather than each claim, since NetCDF groups are slow to write and to open.
    kinds: dict[str, dict[int, FigureData]] = {}
    for index, claim in enumerate(summary["claims"]):
        figure = figures.get(claim["id"])
        if figure:
            kinds.setdefault(figure["kind"], {})[index] = figure
    rows = [(claim["id"], measure) for claim in summary["claims"] for measure in claim["measures"]]
    numbers = {key: [measure[key] for _, measure in rows] for key in _NUMBERS}
    labels = {"claim": _texts(key for key, _ in rows), "name": _texts(measure["name"] for _, measure in rows)}
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        file.attrs.update({"generator": "esseen", "format": FORMAT, "summary": json.dumps(summary)})
        _write_table(file.create_group("measures"), "measure", numbers, labels)
        for kind, of_kind in kinds.items():
            _write_figures(file.create_group(f"figures/{kind}"), of_kind)
        for key, plot in (plots or {}).items():
            group = file.create_group(f"plots/{key}")
            group.attrs.update({"kind": plot["kind"], "values": json.dumps(plot["values"])})
            _write_table(group, "point", plot["columns"], {})
    return content.getvalue()


def _texts(texts: Iterable[str]) -> Any:
    """HDF5 refuses NUL, and the lone surrogates that stand for an undecodable file name."""
    safe = [text.replace("\0", " ").encode(errors="backslashreplace").decode() for text in texts]
    return np.array(safe, dtype=h5py.string_dtype())


def _write_figures(group: Any, figures: Mapping[int, FigureData]) -> None:
    lengths = [len(next(iter(figure["columns"].values()))) for figure in figures.values()]
    first, *others = (figure["columns"] for figure in figures.values())
    names = [name for name in first if all(name in columns for columns in others)]
    columns = {name: np.concatenate([figure["columns"][name] for figure in figures.values()]) for name in names}
    # Attributes cannot hold mappings, so each figure's few values are stored as JSON text.
    group.attrs["values"] = json.dumps({index: figure["values"] for index, figure in figures.items()})
    _write_table(group, "point", columns, {"claim": np.repeat(list(figures), lengths)})


def _write_table(group: Any, dimension: str, columns: Mapping[str, Any], labels: Mapping[str, Any]) -> None:
    """The `labels` are the coordinates of the columns."""
    group.dimensions[dimension] = len(next(iter(columns.values())))
    for name, values in labels.items():
        group.create_variable(name, (dimension,), values.dtype, data=values)
    for name, values in columns.items():
        variable = group.create_variable(name, (dimension,), data=np.array(values, dtype=float))
        if labels:
            variable.attrs["coordinates"] = " ".join(labels)


def read_evidence(source: Path | bytes) -> Evidence:
    """From its path, or from what `evidence_file` has just made."""
    try:
        with h5netcdf.File(source if isinstance(source, Path) else io.BytesIO(source), "r", phony_dims="sort") as file:
            _require_ours(source, file.attrs)
            plots = {key: _plot(group) for key, group in _groups(file, "plots").items()}
            return Evidence(file.attrs["summary"], _figures(file), plots)
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"There is no {source!s}. Give the folder that `esseen run` wrote.") from None
    except (OSError, KeyError, ValueError, RuntimeError):
        raise UsageError(
            f"Cannot read {source!s}: it is damaged, cut short or no NetCDF file. Restore it, or run again."
        ) from None


def _require_ours(source: Path | bytes, attributes: Mapping[str, Any]) -> None:
    if attributes.get("generator") != "esseen":
        raise UsageError(f"{source!s} was not written by esseen. Give the folder that `esseen run` wrote.")
    if attributes["format"] > FORMAT:
        raise UsageError(
            f"{source!s} has format {attributes['format']}, and this esseen reads up to {FORMAT}. Upgrade it."
        )


def _figures(file: Any) -> dict[int, Any]:
    figures = {}
    for kind, group in _groups(file, "figures").items():
        columns = _columns(group)
        owners = columns.pop("claim")
        for index, values in json.loads(group.attrs["values"]).items():
            rows = slice(*np.searchsorted(owners, [int(index), int(index) + 1]))
            own = {name: column[rows] for name, column in columns.items()}
            figures[int(index)] = {"kind": kind, "columns": own, "values": values}
    return figures


def _plot(group: Any) -> dict[str, Any]:
    return {"kind": group.attrs["kind"], "columns": _columns(group), "values": json.loads(group.attrs["values"])}


def _groups(file: Any, name: str) -> Mapping[str, Any]:
    return dict(file[name].groups) if name in file.groups else {}


def _columns(group: Any) -> dict[str, Any]:
    return {name: variable[...] for name, variable in group.variables.items()}
