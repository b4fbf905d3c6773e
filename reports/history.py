"""Each measure across several runs."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from esseen.reports.page import render_page

_MOST_PLOTS = 400


def render_history(evidences: Sequence[xr.DataTree]) -> str:
    runs = sorted(
        (json.loads(evidence.attrs["summary"]) for evidence in evidences), key=lambda run: run["timings"]["started"]
    )
    labels = [_label(run, number) for number, run in enumerate(runs, 1)]
    series: dict[tuple[str, str], dict[int, dict[str, Any]]] = {}
    for index, run in enumerate(runs):
        for claim in run["claims"]:
            for measure in claim["measures"]:
                series.setdefault((claim["id"], measure["name"]), {})[index] = measure
    # If not all fit, those that ever did not pass come first.
    keys = sorted(series, key=lambda key: (all(m["verdict"] == "pass" for m in series[key].values()), key))
    plots = []
    for key in keys[:_MOST_PLOTS]:
        names = ("estimate", "lower", "upper", "at_least", "at_most")
        columns = {name: ("point", np.array([m[name] for m in series[key].values()], dtype=float)) for name in names}
        figure = xr.Dataset(
            {**columns, "run": ("point", list(series[key]))}, attrs={"kind": "history", "labels": json.dumps(labels)}
        )
        plots.append((f"{key[0]}: {key[1]}", figure))
    rows = [
        [
            label,
            run["timings"]["started"],
            "none" if run["seed"] is None else str(run["seed"]),
            run["status"],
            len(run["claims"]),
        ]
        for label, run in zip(labels, runs, strict=True)
    ]
    note = (
        "A star marks changes that were not committed."
        + f" The first {_MOST_PLOTS} of {len(keys)} measures are plotted." * (len(keys) > _MOST_PLOTS)
    )
    table = {"title": "Runs", "columns": ["commit", "started", "seed", "status", "claims"], "rows": rows, "note": note}
    return render_page(
        "History", "Each measure with its interval, from the earliest run to the latest.", [table], plots
    )


def _label(run: dict[str, Any], number: int) -> str:
    commit, dirty = run["provenance"]["commit"], run["provenance"]["dirty"]
    return commit[:7] + "*" * dirty if commit else f"run {number}"
