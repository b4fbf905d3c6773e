"""A long-run mean is refused where the paths do not mix or have not settled, and covers where it is given."""

import math

import numpy as np
import pytest
from scipy import special, stats

from esseen.kernels import InputError, Model, long_run_mean
from esseen.kernels.ergodic import ErgodicInterval, PoissonNorms, SupNorms
from esseen.kernels.models import cir, langevin

TILTED = "x^4/4 - x^2/2 + 0.05*x"
XY = ["x", "y"]
RINGS = "(x^2 + y^2 - 1)*(x^2 + y^2 - 4)/4"
SURE = 1 - 1e-7
UNTRUE = SupNorms(diffusion=1, phi=PoissonNorms([1], 1, remainder=1))


def tilted_mean(sigma):
    x = np.linspace(-4, 4, 8001)
    return np.average(x, weights=np.exp(-2 * (x**4 / 4 - x**2 / 2 + 0.05 * x) / sigma**2))


TRAPPED = {
    "from the ridge": (langevin(TILTED, 0.25), "x", {}),
    "all in one well": (langevin(TILTED, 0.1), "x", {"x0": 1}),
    "few paths": (langevin(TILTED, 0.1), "x", {"x0": 1, "paths": 8}),
    "a far well": (langevin("x^2*(x - 300)^2/180000"), "x", {}),
    "faint noise": (langevin("x^2*(x - 3)^2/18", 0.001), "x", {}),
    "f hardly differs": (langevin("x^4/4 - x^2/2 + y^2/2", 0.15, XY), "y + 0.002*x", {"x0": [1, 0]}),
    "with momentum": (Model(["y", "x - x^3 - y"], [0, 0.15], state=XY), "x", {"x0": [1, 0]}),
    "a cycle around a well": (Model([f"-y - x*{RINGS}", f"x - y*{RINGS}"], 0.1, state=XY), "x^2 + y^2", {}),
    "a slow coordinate": (Model(["-x", "-0.0001*y"], [1, 0.01], state=XY), "x + 0.02*y^2", {}),
    "a numerical bound": (langevin("0.05*cos(x) - cos(2*x)/4", 0.25), "cos(x)", {"bound": "A", "period": 2 * math.pi}),
    "untrue norms": (langevin(f"{TILTED} + y^2/2", 0.1, XY), "x", {"bound": "A", "norms": UNTRUE, "x0": 1}),
}
MIXING = {
    "OU": (Model("-x"), "x^2", {}, 0.5),
    "slow OU": (Model("-0.001*x"), "x^2", {}, 500),
    "a far start": (Model("-x"), "x", {"x0": 1000}, 0),
    "a shallow double well": (langevin(TILTED, 0.5), "x", {}, tilted_mean(0.5)),
    "from one of its wells": (langevin(TILTED, 0.7), "x", {"x0": 1}, tilted_mean(0.7)),
    "CIR": (cir(1, 1, 1), "v", {}, 1),
    "a repelling zero": (Model("x*(1 - x)", "0.5*x"), "x", {"x0": 1}, 7 / 8),
    "an angle": (Model("-sin(x)", 0.5), "cos(x)", {}, special.i1(8) / special.i0(8)),
    "a free centre": (Model(["y - x", "x - y"], state=XY), "(x - y)^2", {}, 0.5),
    "an idle slow coordinate": (Model(["-x", "-0.0001*y"], state=XY), "x", {}, 0),
    "a coordinate without noise": (Model(["y - x", "1 - y"], [1, 0], state=XY), "x", {}, 1),
}


@pytest.mark.parametrize(("model", "f", "settings"), TRAPPED.values(), ids=TRAPPED)
def test_trapped_paths_are_refused(model, f, settings):
    with pytest.raises(InputError, match="do not mix"):
        long_run_mean(model, f, rng=0, **settings)


@pytest.mark.parametrize(("model", "f", "settings", "truth"), MIXING.values(), ids=MIXING)
def test_paths_that_mix_are_not(model, f, settings, truth):
    result = long_run_mean(model, f, level=SURE, rng=0, **settings)
    assert result.lower < truth < result.upper


def test_the_batched_procedure_refuses_too():
    with pytest.raises(InputError, match="do not mix"):
        ErgodicInterval(langevin(TILTED, 0.25), "x")(np.random.default_rng(0), 2, [10_000])
    with pytest.raises(InputError, match="had not settled"):
        ErgodicInterval(Model("-x"), "x", x0=30)(np.random.default_rng(0), 2, [1000])


def test_the_interval_covers_just_short_of_refusal():
    model, rng, count = langevin(TILTED, 0.7), np.random.default_rng(0), 400
    with pytest.raises(InputError, match="do not mix"):
        long_run_mean(model, "x", n=4000, rng=rng)
    result = ErgodicInterval(model, "x", paths=32)(rng, count, [15_000])
    misses = ((result["lower"] > tilted_mean(0.7)) | (result["upper"] < tilted_mean(0.7))).sum()
    assert misses <= stats.binom.isf(1e-7, count, 0.05)


@pytest.mark.parametrize("settings", [{}, {"half_width": 0.5}])
def test_without_n_the_run_is_lengthened_until_it_mixes(settings):
    model = langevin(TILTED, 0.4)
    with pytest.raises(InputError, match="do not mix"):
        long_run_mean(model, "x", n=100_000, rng=0)
    result = long_run_mean(model, "x", level=SURE, rng=0, **settings)
    assert result.lower < tilted_mean(0.4) < result.upper
