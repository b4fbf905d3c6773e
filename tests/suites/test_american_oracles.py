"""The oracles against values that were computed by other methods and programs, as the file records."""

import csv
from pathlib import Path

import numpy as np
import pytest

from esseen.suites.american import oracles

with (Path(__file__).parents[1] / "data/american.csv").open() as file:
    ROWS = [row for row in csv.DictReader(file) if row["payoff"] != "max_call"]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['case']}-{row['exercise']}")
def test_value(row):
    weights = np.arange(1.0, int(row["d"]) + 1) ** float(row["payoff"].partition("^")[2] or 0)
    columns = {
        "spot": "x0",
        "strike": "strike",
        "rate": "r",
        "dividend": "dividend",
        "volatility": "sigma",
        "maturity": "T",
    }
    terms = {name: float(row[column]) for name, column in columns.items()}
    kind = {"side": 1 if "call" in row["payoff"] else -1, "lognormal": row["model"] == "black_scholes"}
    option = oracles.Single.of_basket(weights / weights.sum(), float(row["rho"]), **terms, **kind)
    value = oracles.american(option) if row["exercise"] == "american" else oracles.bermudan(option, int(row["n_dates"]))
    assert value == pytest.approx(float(row["value"]), rel=3e-5)


def test_the_constants_of_the_one_parameter_fit():
    premium = oracles.Premium(oracles.Single(-1, 1, 1, 0.06, 0, 0.2, 1), 10)
    assert (premium.theta, premium.curvature, premium.limit_variance(2)) == pytest.approx(
        (0.05361791, 0.00306404, 0.0140256), rel=3e-4
    )
