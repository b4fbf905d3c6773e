"""evidence.nc: an xarray DataTree that holds all that a report shows.

/            attributes `generator`, `format`, and `summary` (the text of summary.json)
/measures    one row for each interval of each claim
/figures/*   one group for each kind of figure: a table in which the column `claim` indexes the summary's claims
/plots/S-N   plot N of section S of the summary, both counted from 0

A row of /measures has `claim`, `name`, `estimate`, `lower`, `upper`, `at_least` and `at_most`.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from esseen.errors import UsageError
from esseen.results.records import FORMAT, FigureData, Summary

_NUMBERS = ("estimate", "lower", "upper", "at_least", "at_most")


def build_evidence(
    summary: Summary, figures: Mapping[str, FigureData], plots: Mapping[str, FigureData] | None = None
) -> xr.DataTree:
    rows = [(claim["id"], measure) for claim in summary["claims"] for measure in claim["measures"]]
    measures = xr.Dataset({key: ("measure", np.array([m[key] for _, m in rows], dtype=float)) for key in _NUMBERS})
    measures = measures.assign_coords(
        claim=("measure", _texts(key for key, _ in rows)),
        name=("measure", _texts(measure["name"] for _, measure in rows)),
    )
    root = xr.Dataset(attrs={"generator": "esseen", "format": FORMAT, "summary": json.dumps(summary)})
    # A group for each kind rather than each claim, since NetCDF groups are slow to write and to open.
    kinds: dict[str, dict[int, FigureData]] = {}
    for index, claim in enumerate(summary["claims"]):
        figure = figures.get(claim["id"])
        if figure:
            kinds.setdefault(figure["kind"], {})[index] = figure
    groups = {f"figures/{kind}": _one_table(of_kind) for kind, of_kind in kinds.items()}
    for key, plot in (plots or {}).items():
        columns = {name: ("point", column) for name, column in plot["columns"].items()}
        groups[f"plots/{key}"] = xr.Dataset(columns, attrs={"kind": plot["kind"], "values": json.dumps(plot["values"])})
    return xr.DataTree.from_dict({"/": root, "measures": measures, **groups})


def _texts(texts: Iterable[str]) -> Any:
    """HDF5 refuses NUL, and the lone surrogates that stand for an undecodable file name."""
    return np.array([text.replace("\0", " ").encode(errors="backslashreplace").decode() for text in texts], dtype=str)


def _one_table(figures: Mapping[int, FigureData]) -> xr.Dataset:
    lengths = [len(next(iter(figure["columns"].values()))) for figure in figures.values()]
    first, *others = (figure["columns"] for figure in figures.values())
    names = [name for name in first if all(name in columns for columns in others)]
    columns = {name: ("point", np.concatenate([f["columns"][name] for f in figures.values()])) for name in names}
    # Attributes cannot hold mappings, so each figure's few values are stored as JSON text.
    values = json.dumps({index: figure["values"] for index, figure in figures.items()})
    return xr.Dataset(columns, coords={"claim": ("point", np.repeat(list(figures), lengths))}, attrs={"values": values})


def read_evidence(path: Path) -> xr.DataTree:
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            evidence = tree.load()
    except FileNotFoundError:
        raise UsageError(f"There is no {path}. Give the folder that `esseen run` wrote.") from None
    except (OSError, KeyError, ValueError, RuntimeError):
        raise UsageError(
            f"Cannot read {path}: it is damaged, cut short or no NetCDF file. Restore it, or run again."
        ) from None
    if evidence.attrs.get("generator") != "esseen":
        raise UsageError(f"{path} was not written by esseen. Give the folder that `esseen run` wrote.")
    if evidence.attrs["format"] > FORMAT:
        raise UsageError(
            f"{path} has format {evidence.attrs['format']}, and this esseen reads up to {FORMAT}. Upgrade it."
        )
    return evidence
