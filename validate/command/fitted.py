"""The work of `esseen fit`: estimates, diagnostics of the residuals, and a study of the fit itself."""

import argparse
import json
import math
from typing import Any

import numpy as np
from rich.console import Console
from scipy import special
from statsmodels.stats.diagnostic import acorr_ljungbox
from statsmodels.stats.stattools import jarque_bera
from statsmodels.tsa.stattools import acf

from esseen.arguments import Floats, fraction
from esseen.checks.normality import quantile_figure
from esseen.command.tables import print_table
from esseen.errors import UsageError
from esseen.files.performance import performance
from esseen.files.series import Series, read_series
from esseen.intervals import dkw_margin
from esseen.kernels.fitting import FITTERS, Fitter, Formula
from esseen.runs.folder import write_page
from esseen.studies.study import Study
from esseen.verdicts.measure import Figure, finite_or_none

_REPLICATES, _FEWEST_REPLICATES, _SIMULATED_VALUES = 2048, 128, 2**23
_PLOTTED = 4000


def fit(options: argparse.Namespace) -> int:
    reach = special.ndtri((1 + fraction("--level", options.level)) / 2)
    fitter, series = Formula(options.drift) if options.drift else FITTERS[options.model], read_series(options)
    found = {
        name: (float(value[0]), float(se[0]))
        for name, (value, se) in fitter.fit(series.values[None], series.dt).items()
    }
    if not np.isfinite(list(found.values())).all():
        raise UsageError(
            f"{fitter.equation} does not fit this series: the likelihood has no single maximum. Try another model."
        )
    at = {name: value for name, (value, _) in found.items()}
    if options.model and at.get("speed", 1) <= 0:
        raise UsageError(
            f"The series does not revert to a mean (the speed comes out as {at['speed']:.3g}). Try its increments."
        )
    residuals = fitter.residuals(series.values, series.dt, at)
    result: dict[str, Any] = {
        "format": 1,
        "model": fitter.equation,
        "values": len(series.values),
        "dt": series.dt,
        "level": options.level,
        "estimates": {
            name: {"value": v, "se": se, "lower": v - reach * se, "upper": v + reach * se}
            for name, (v, se) in found.items()
        },
        "diagnostics": _diagnostics(residuals),
        "validation": _validation(fitter, series, at, options) if options.validate else None,
    }
    lead, tables = f"{fitter.equation}, fitted to {len(series.values):,} values; {series.spacing}.", _tables(result)
    report = (
        write_page(options.out, f"Fit of {options.column}", lead, tables, _plots(series, residuals))
        if options.out
        else None
    )
    if options.json:
        print(json.dumps(result, indent=1))
        return 0
    console = Console(highlight=False, markup=False)
    console.print(lead, soft_wrap=True)
    for table in tables:
        print_table(console, table)
    if report:
        print(f"Report: {report}")
    return 0


def _diagnostics(residuals: Floats) -> dict[str, float | None]:
    lags = [min(10, len(residuals) // 5)]
    plain, squared = (float(acorr_ljungbox(each, lags)["lb_pvalue"].iloc[0]) for each in (residuals, residuals**2))
    pvalues = {"no autocorrelation (Ljung-Box)": plain, "constant variance (Ljung-Box on squares)": squared}
    return {
        name: finite_or_none(p)
        for name, p in (pvalues | {"normality (Jarque-Bera)": jarque_bera(residuals)[1]}).items()
    }


def _validation(fitter: Fitter, series: Series, at: dict[str, float], options: argparse.Namespace) -> dict[str, Any]:
    """A study at the fitted values, with the length and the start of this series."""

    def refit(rng: np.random.Generator, count: int) -> dict[str, Floats]:
        found = fitter.fit(fitter.simulate(rng, count, series.values, series.dt, at), series.dt)
        return {
            "estimate": np.column_stack([found[name][0] for name in at]),
            "se": np.column_stack([found[name][1] for name in at]),
        }

    affordable = _SIMULATED_VALUES // len(series.values)
    study = Study.batched(
        refit, truth=list(at.values()), name="fit", seed=options.seed, block=min(max(affordable // 8, 2), 256)
    )
    sample = study.draw(min(max(affordable, _FEWEST_REPLICATES), _REPLICATES))
    if sample.replicates - sample.failed < 2:
        raise UsageError(
            "No series simulated at the fitted values could be fitted again, so the fit cannot be validated."
        )
    measures = {}
    for name, component in zip(at, sample.components(), strict=True):
        found = performance({**component.fields, "truth": np.full(len(component.estimate), at[name])}, options.level)
        (bias, bias_error), (cover, cover_error) = found["bias"], found["cover"]
        relative = finite_or_none(bias / abs(at[name]) if at[name] else math.nan)
        measures[name] = {
            "bias": bias,
            "bias_mcse": bias_error,
            "relative_bias": relative,
            "coverage": cover,
            "coverage_mcse": cover_error,
        }
    return {"replicates": sample.replicates, "failed": sample.failed, "estimates": measures}


def _tables(result: dict[str, Any]) -> list[dict[str, Any]]:
    tables = [
        {
            "title": "Estimates",
            "columns": ["name", "value", "se", "lower", "upper"],
            "rows": [[name, *each.values()] for name, each in result["estimates"].items()],
            "note": f"The {100 * result['level']:g}% intervals are asymptotic. --validate measures them.",
        },
        {
            "title": "Residuals",
            "columns": ["hypothesis", "p-value"],
            "rows": [list(item) for item in result["diagnostics"].items()],
            "note": "A small p-value speaks against the model and its intervals. A large one certifies nothing.",
        },
    ]
    if validation := result["validation"]:
        rows = [
            [name, m["bias"], m["bias_mcse"], f"{m['relative_bias'] or 0:+.1%}", m["coverage"], m["coverage_mcse"]]
            for name, m in validation["estimates"].items()
        ]
        note = f"From {validation['replicates']:,} series simulated at the fitted values, "
        note += f"of which {validation['failed']} could not be fitted."
        tables.append(
            {
                "title": "Validation",
                "columns": ["name", "bias", "MCSE", "relative", "coverage", "MCSE"],
                "rows": rows,
                "note": note,
            }
        )
    return tables


def _plots(series: Series, residuals: Floats) -> dict[str, Any]:
    shown, correlations = (
        np.arange(0, len(series.values), -(-len(series.values) // _PLOTTED)),
        acf(residuals, nlags=min(30, len(residuals) // 4))[1:],
    )
    band: dict[str, Any] = {
        "band": 1.96 / math.sqrt(len(residuals)),
        "caption": "Independent residuals stay in the band at 19 lags in 20.",
    }
    figures = {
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
        "Residuals against the normal law": quantile_figure(residuals, dkw_margin(len(residuals), 0.05)),
    }
    return {title: figure.to_json() for title, figure in figures.items()}
