"""Fits a diffusion to a series: estimates, diagnostics of the residuals, and a study of the fit itself."""

import io
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from rich.console import Console
from statsmodels.stats.stattools import jarque_bera
from statsmodels.tsa.stattools import acf, q_stat

from esseen.arguments import Floats, fraction, one_of, whole_number
from esseen.checks.normality import quantile_figure
from esseen.errors import UsageError
from esseen.files.series import Series, read_series
from esseen.intervals import dkw_margin
from esseen.kernels.estimate import Estimate
from esseen.kernels.fitting import FITTERS, Estimates, Fitter, formula_fitter
from esseen.kernels.forecast import Forecast
from esseen.performance.measures import measures_of
from esseen.reports.formats import with_error
from esseen.results.gathering.building import Exhibit, build_result
from esseen.results.outputs.console import plain, print_table
from esseen.results.outputs.publishing import publish
from esseen.results.provenance import Circumstances, provenance
from esseen.results.records import StoredTable
from esseen.stats.figure import Figure
from esseen.stats.measure import finite_or_none
from esseen.studies.settings import DEFAULT_SEED

_FEWEST_REPLICATES = 128
_SIMULATED_VALUES = 2**23
_PLOTTED = 4000


@dataclass(frozen=True, repr=False)
class Fit:
    """The numbers, as `esseen fit --json` prints them; the same as tables and plots; and where those were written.

    The log likelihood is taken at the estimates shown. They are near its maximum but not at it, since the noise allows
    for the degrees of freedom. `validate=True` fits up to 2048 simulated series, or 128 for formulas other than OU and
    CIR.

    Attributes:
        figures: It has `estimates`, as `{name: {"value", "se", "lower", "upper"}}`; `log_likelihood`, `aic` and the
            name of the `likelihood`; the p-values of three `diagnostics` of the residuals; the counts of `values` and
            of those `missing`; the step `dt`, with its `spacing` in words; the rows `left_out`; and `notes` on what was
            not read.
    """

    figures: dict[str, Any]
    exhibit: Exhibit
    report: Path | None

    def show(self, console: Console) -> None:
        console.print(plain(self.exhibit.lead), soft_wrap=True)
        for table in self.exhibit.tables:
            print_table(console, table)
        if self.report:
            console.print(plain(f"Report: {self.report}"), soft_wrap=True)

    def __repr__(self) -> str:
        text = io.StringIO()
        self.show(Console(file=text, width=100, color_system=None, force_jupyter=False))
        return text.getvalue().rstrip()


def fit(
    data: str | os.PathLike[str] | ArrayLike,
    *,
    column: str | None = None,
    model: str | None = None,
    drift: str | None = None,
    diffusion: str | None = None,
    dt: float | None = None,
    time: str | None = None,
    validate: bool = False,
    seed: int = DEFAULT_SEED,
    level: float = 0.95,
    out: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
) -> Fit:
    """Fit a `model` (by default "ou"), or formulas for the `drift` and the `diffusion`, to a series.

    That is a file, a DataFrame, a Series or an array.

    The arguments are the options of `esseen fit`. Data in memory need no `column` if they have only one, and an index
    of dates gives their times unless `dt` or `time` does.
    """
    level = fraction("--level", level)
    seed = whole_number("seed", seed, 0)
    fitter = _fitter(model, drift, diffusion)
    table, column, time = _table(data, column, time, dt)
    series = read_series(table, column, time, dt, encoding=encoding, decimal=decimal)
    found = fitter.fit(series.values[None], series.dt, level, seed)
    if _failed(found)[0]:
        raise UsageError(
            f"{fitter.equation} does not fit this series: the likelihood has no single maximum. Try another model."
        )
    at = {name: float(each.value[0]) for name, each in found.items()}
    residuals = fitter.residuals(series.values, series.dt, at)
    logarithm, kind = fitter.likelihood(series.values, series.dt, at)
    result: dict[str, Any] = {
        "format": 2,
        "model": fitter.equation,
        "values": len(series.values) - series.missing,
        "missing": series.missing,
        "left_out": sorted(row for rows in series.left_out.values() for row in rows),
        "notes": list(series.notes),
        "dt": series.dt,
        "spacing": series.spacing,
        "level": level,
        "seed": seed,
        "estimates": {
            name: {field: finite_or_none(column[0]) for field, column in _figures(each).items()}
            for name, each in found.items()
        },
        "likelihood": kind,
        "log_likelihood": finite_or_none(logarithm),
        "aic": finite_or_none(2 * len(at) - 2 * logarithm),
        "diagnostics": _diagnostics(residuals),
        "validation": _validation(fitter, series, at, level, seed) if validate else None,
    }
    lead = f"{fitter.equation}, fitted to {series.description}"
    tables = _tables(result, fitter.method)
    exhibit = Exhibit(f"Fit of {column}", lead, tables, _plots(series, residuals), {"seed": str(seed)})
    report = None
    if out:
        folder = Path(out)
        report = publish(build_result(Circumstances.of(provenance(folder)), exhibits=[exhibit]), folder)
    return Fit(result, exhibit, report)


def _fitter(model: str | None, drift: str | None, diffusion: str | None) -> Fitter:
    if model is not None and (drift is not None or diffusion is not None):
        raise UsageError("Give a model, or formulas for the drift and the diffusion, not both.")
    if drift is not None:
        return formula_fitter(drift, diffusion)
    if diffusion is not None:
        raise UsageError("A diffusion needs a drift beside it. For none, give drift='0'.")
    return FITTERS[one_of("model", model or "ou", tuple(FITTERS))]


def _table(data: Any, column: str | None, time: str | None, dt: float | None) -> tuple[Any, str, str | None]:
    """What `read_series` takes: a path or a data frame, and the names of its values and times."""
    if isinstance(data, str | os.PathLike):
        if column is None:
            raise UsageError(f"Give the column of {data} that holds the values, as in column='rate'.")
        return Path(data), column, time
    if not isinstance(data, pd.DataFrame):
        if np.ndim(data) != 1:
            raise UsageError(f"A series has one dimension, and this has the shape {np.shape(data)}. Give one column.")
        data = pd.Series(data)
        data = data.to_frame(column or ("value" if data.name is None else data.name))
    if column is None:
        if len(names := [str(name) for name in data.columns if name != time]) != 1:
            raise UsageError(f"Give the column that holds the values. The data frame has {names[:20]}.")
        [column] = names
    if time is None and dt is None and isinstance(data.index, pd.DatetimeIndex | pd.PeriodIndex):
        data = data.rename_axis("the index")
        time = "the index"
    return data, str(column), time


def _diagnostics(residuals: Floats) -> dict[str, float | None]:
    # By FFT, since statsmodels' acorr_ljungbox sums the products at every lag, in a time that grows as n^2.
    lags = min(10, len(residuals) // 5)
    levels, squared = (
        float(q_stat(acf(each, nlags=lags, fft=True)[1:], len(each))[1][-1]) for each in (residuals, residuals**2)
    )
    pvalues = {"no autocorrelation (Ljung-Box)": levels, "constant variance (Ljung-Box on squares)": squared}
    return {
        name: finite_or_none(p)
        for name, p in (pvalues | {"normality (Jarque-Bera)": jarque_bera(residuals)[1]}).items()
    }


def _figures(estimate: Estimate) -> dict[str, Floats]:
    return {"value": estimate.value, "se": estimate.se, "lower": estimate.lower, "upper": estimate.upper}


def _failed(found: Estimates) -> NDArray[np.bool_]:
    return np.asarray(np.isnan([(each.lower, each.upper) for each in found.values()]).any(axis=(0, 1)))


def _validation(fitter: Fitter, series: Series, at: dict[str, float], level: float, seed: int) -> dict[str, Any]:
    """The whole fit again, intervals included, on series from the fitted values with this length and start."""
    affordable = _SIMULATED_VALUES // len(series.values)
    count = min(max(affordable, _FEWEST_REPLICATES), fitter.most_replicates)
    block = min(max(affordable // 8, 2), 256)
    # A stream apart from that of the critical values.
    rng = np.random.default_rng(seed).spawn(1)[0]
    blocks = []
    with Forecast(f"validating on {count:,} series").covering() as forecast:
        for first in forecast.over(range(0, count, block)):
            # A fitter refuses a lone series that it cannot fit, so a block has at least two.
            simulated = fitter.simulate(rng, max(min(block, count - first), 2), series.values, series.dt, at)
            simulated[:, np.isnan(series.values)] = np.nan
            blocks.append(fitter.fit(simulated, series.dt, level, seed))
    found = {
        name: Estimate(*np.hstack([list(_figures(each[name]).values()) for each in blocks])[:, :count]) for name in at
    }
    failed = int(_failed(found).sum())
    if count - failed < 2:
        raise UsageError(
            "No series simulated at the fitted values could be fitted again, so the fit cannot be validated."
        )
    measures = {name: _measures(found[name], truth, level) for name, truth in at.items()}
    return {"replicates": count, "failed": failed, "estimates": measures}


def _measures(found: Estimate, truth: float, level: float) -> dict[str, float | None]:
    count = len(found.value)
    bias, bias_error = measures_of({"estimate": found.value, "truth": np.full(count, truth)}, level)["bias"]
    coverage = math.nan if math.isnan(truth) else found.covers(truth).mean()
    measures = {
        "bias": bias,
        "bias_mcse": bias_error,
        "relative_bias": bias / abs(truth) if truth else math.nan,
        "coverage": coverage,
        "coverage_mcse": math.sqrt(coverage * (1 - coverage) / count),
        "unbounded": (np.isinf(found.lower) | np.isinf(found.upper)).mean(),
    }
    return {name: finite_or_none(value) for name, value in measures.items()}


def _estimates(result: dict[str, Any], method: str) -> StoredTable:
    estimates = result["estimates"]
    absent = {"value": "none", "se": "-", "lower": "unbounded", "upper": "unbounded"}
    note = f"The {100 * result['level']:g}% intervals {method}."
    unbounded = [name for name, each in estimates.items() if None in (each["lower"], each["upper"])]
    if unbounded:
        note += f" This series leaves the interval of {' and '.join(unbounded)} unbounded."
    speed = estimates.get("speed", {}) if "mean" in estimates else {}
    if speed.get("upper") == 0:
        note += " It moves away from its start faster than even a speed of 0 explains, which speaks against the model."
    elif speed.get("lower") == 0:
        note += " It does not rule out a speed of 0, at which there is no mean."
    return {
        "title": "Estimates",
        "columns": ["name", *absent],
        "rows": [
            [name, *(word if each[field] is None else _shown(each, field) for field, word in absent.items())]
            for name, each in estimates.items()
        ],
        "note": note if result["validation"] else f"{note} --validate measures the coverage.",
    }


def _shown(estimate: dict[str, Any], field: str) -> str:
    """With the digits that tell the estimate from the ends of its interval."""
    ends = [estimate[end] for end in ("lower", "value", "upper") if estimate[end] is not None]
    error = estimate["se"] or (max(ends, default=0) - min(ends, default=0)) / 4
    return with_error(estimate[field], error)


def _tables(result: dict[str, Any], method: str) -> list[StoredTable]:
    tables: list[StoredTable] = [
        _estimates(result, method),
        {
            "title": "Likelihood",
            "columns": ["log likelihood", "AIC"],
            # As text, since models are compared by differences, which five digits can hide.
            "rows": [["-" if result[name] is None else f"{result[name]:.2f}" for name in ("log_likelihood", "aic")]],
            "note": f"The {result['likelihood']}; at the estimates, given the first value. A lower AIC is better.",
        },
        {
            "title": "Residuals",
            "columns": ["hypothesis", "p-value"],
            "rows": [list(item) for item in result["diagnostics"].items()],
            "note": "A small p-value speaks against the model and its intervals. A large one certifies nothing.",
        },
    ]
    validation = result["validation"]
    if validation:
        rows = [
            [
                name,
                m["bias"],
                m["bias_mcse"],
                "-" if m["relative_bias"] is None else f"{m['relative_bias']:+.1%}",
                m["coverage"],
                m["coverage_mcse"],
                f"{m['unbounded']:.0%}",
            ]
            for name, m in validation["estimates"].items()
            if m["coverage"] is not None
        ]
        note = f"From {validation['replicates']:,} series simulated at the fitted values, "
        note += f"of which {validation['failed']} could not be fitted and count as not covered."
        tables.append(
            {
                "title": "Validation",
                "columns": ["name", "bias", "MCSE", "relative", "coverage", "MCSE", "unbounded"],
                "rows": rows,
                "note": note,
            }
        )
    return tables


def _outline(values: Floats) -> NDArray[np.intp]:
    """The places of the least and the greatest value of each short stretch, so that a long plot keeps every spike."""
    length = -(-2 * len(values) // _PLOTTED)
    stretches = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    starts = length * np.arange(len(stretches))
    return np.union1d(starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1))


def _plots(series: Series, residuals: Floats) -> dict[str, Figure]:
    present = np.flatnonzero(~np.isnan(series.values))
    shown = present[_outline(series.values[present])]
    correlations = acf(residuals, nlags=min(30, len(residuals) // 4))[1:]
    band: dict[str, Any] = {
        "band": 1.96 / math.sqrt(len(residuals)),
        "caption": "Independent residuals stay in the band at 19 lags in 20.",
    }
    return {
        "The series": Figure(
            "series",
            {"x": series.dt * shown, "y": series.values[shown]},
            {"x_name": "time from the start", "y_name": "value", "caption": ""},
        ),
        "Autocorrelation of the residuals": Figure(
            "series",
            {"x": np.arange(1, len(correlations) + 1), "y": correlations},
            {"x_name": "lag", "y_name": "correlation", **band},
        ),
        "Residuals against the normal law": quantile_figure(
            residuals, dkw_margin(len(residuals), 0.05), to_extremes=True
        ),
    }
