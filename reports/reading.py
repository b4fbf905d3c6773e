"""Reads evidence of any release into today's shape."""

import json
from typing import Any

import numpy as np
import xarray as xr

FigureData = dict[str, Any]
"""A `kind`, `columns` and `values`."""


def summary_of(evidence: xr.DataTree) -> dict[str, Any]:
    """With what earlier releases did not store left empty."""
    front = {"title": "", "author": "", "signoff": [], "scope": "", "suites": {}, "modules": {}, "tests": {}}
    later = {"front": front, "places": {}, "theorems": [], "sections": [], "tests": {}}
    summary: dict[str, Any] = later | json.loads(evidence.attrs["summary"])
    for claim in summary["claims"]:
        claim.setdefault("headline", claim["title"])
        claim.setdefault("known", "")
        claim.setdefault("accuracy", [])
        claim.setdefault("phrases", {})
    return summary


def figures_of(evidence: xr.DataTree) -> dict[int, FigureData]:
    """By the index of the claim."""
    figures = {}
    for kind, node in _children(evidence, "figures").items():
        columns, owners = _columns(node), node.coords["claim"].values
        for index, values in json.loads(node.attrs["values"]).items():
            rows = slice(*np.searchsorted(owners, [int(index), int(index) + 1]))
            own = {name: column[rows] for name, column in columns.items()}
            figures[int(index)] = {"kind": kind, "columns": own, "values": values}
    return figures


def plot_key(section: int, number: int) -> str:
    return f"{section}-{number}"


def plots_of(evidence: xr.DataTree) -> dict[str, FigureData]:
    """Those of the sections, by their keys."""
    return {
        key: {"kind": node.attrs["kind"], "columns": _columns(node), "values": json.loads(node.attrs["values"])}
        for key, node in _children(evidence, "plots").items()
    }


def _children(evidence: xr.DataTree, name: str) -> dict[str, xr.DataTree]:
    return dict(evidence.children[name].children) if name in evidence.children else {}


def _columns(node: xr.DataTree) -> dict[str, Any]:
    return {str(name): column.values for name, column in node.data_vars.items()}
