"""The limits of the kernels, and their forecasts. No test reads a real clock."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numba
import numpy as np
import pytest

from esseen.command.main import main
from esseen.kernels import (
    SGDCT,
    Euler,
    InputError,
    Model,
    codegen,
    compiling,
    draws,
    euler,
    forecast,
    fractional,
    models,
)
from esseen.kernels.american import Option, PremiumSGDCT, price, train
from esseen.kernels.american.pricing import _means_and_errors
from esseen.kernels.ergodic import ErgodicMean, Steps
from esseen.kernels.fitting import formula_fitter
from esseen.kernels.forecast import Forecast, run_watched
from esseen.kernels.sgdct import ExactCIR

PUT = {"spot": 36, "strike": 40, "rate": 0.06, "volatility": 0.2, "maturity": 1}
OU = Model("-theta*x")


def rng():
    return np.random.default_rng(0)


def put(**changes):
    return Option("arithmetic-put", **PUT | changes)


def sines(count, x="x"):
    return "+".join(f"sin({k}*{x})" for k in range(1, count + 1))


def sgdct(model=OU):
    return SGDCT(model, theta=1, theta0=1, dt=1, c_alpha=1, c_0=1)


@pytest.fixture
def slow_clock(monkeypatch):
    """Each reading is 20 s after the last."""
    monkeypatch.setattr(forecast, "_clock", itertools.count(0, 20).__next__)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: price(put(), "sgdct", steps=10**12), "steps may be at most 10,000,000,"),
        (lambda: price(put(), "galerkin", steps=10**7 + 1), "steps may be at most 10,000,000,"),
        (lambda: price(put(), "printed", steps=10**12), r"\(steps\) may be at most 10,000,000,"),
        (lambda: price(put(), "lsm", steps=10**12), r"\(steps\) may be at most 12,201,611,"),
        (lambda: price(put(), paths=10**400), "paths may be at most 100,000,000,"),
        (lambda: price(put(assets=968, dates=10_000), paths=10**7), "paths may be at most 1,000,000,"),
        (lambda: price(put(assets=968, dates=10_000), "printed", steps=10**7), "at most 1,000,000,"),
        (lambda: put(dates=10**12), "dates may be at most 10,000,"),
        (lambda: put(assets=1001), "assets may be at most 1,000,"),
        (lambda: train(put(), rng(), units=10**9), "units may be at most 4,096,"),
        (lambda: PremiumSGDCT(Option("put", **PUT), c_alpha=1)(rng(), 10**12, [1]), r"2\^31 values"),
        (lambda: Model("abs(" * 33 + "x" + ")" * 33), "nested 32 deep"),
        (lambda: Model(["-x1"] * 201), "drift formulas may be at most 200,"),
        (lambda: Model("-x", [["1"] * 201]), "noises may be at most 200,"),
        (lambda: Model([sines(300, "x1")] * 100), "200,000 characters in all"),
        (lambda: Euler(OU, theta=1, dt=1e-12)(rng(), 256, [1000]), r"limit of 1e\+13 steps"),
        (lambda: Euler(OU, theta=1, dt=1)(rng(), 10**12, [1]), r"2\^31 values"),
        (lambda: Euler(OU, theta=1, dt=1)(rng(), 10**6, np.arange(10**4)), r"2\^31 values"),
        (lambda: sgdct()(rng(), 1, [1e12]), r"limit of 1e\+13 steps"),
        (lambda: ErgodicMean(Model("-x"), "x", Steps(0.1, 0))(rng(), 256, [1e12]), r"limit of 1e\+13 steps"),
        (lambda: ErgodicMean(Model("-x"), "x", Steps(0.1, 0))(rng(), 1, [1e30]), "sizes may be at most"),
        (lambda: draws(rng(), 10**7, 10**7), r"2\^31 values"),
        (lambda: ExactCIR(1, 1, 1)(rng(), 10**12, [1]), r"2\^31 values"),
        (lambda: fractional.Fundamental(0.7, 0.1, 10**11), "n may be at most 2,097,152,"),
        (
            lambda: fractional.Likelihood(Model("tanh(theta*x)"), 0.7, 0.1, bounds=(0, 2), nodes=10**6),
            "nodes may be at most 512,",
        ),
    ],
)
def test_input_past_a_limit_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("name", ["steps", "paths", "dates"])
def test_the_command_refuses_absurd_effort(name, capsys):
    terms = [f"--{key}={value}" for key, value in (PUT | {name: 10**12}).items()]
    assert main(["price", "--payoff=put", *terms]) == 2
    assert capsys.readouterr().err.startswith(f"esseen: {name} may be at most")


def test_too_many_operations_are_refused_before_compiling(monkeypatch):
    monkeypatch.setattr(codegen, "_MOST_OPERATIONS", 100)
    with pytest.raises(InputError, match="limit of 100 operations"):
        Euler(Model(sines(50)), dt=1)(rng(), 1, [1])


def test_a_long_sum_of_functions_has_few_loops_and_the_right_value():
    model = Model(f"{sines(70)} + tan(x) + atan(cos(x) + 1) + (2 + cos(x))^0.3 + sin(sin(2*x))")
    assert model.drift_code.source.count("for ") < 12
    x = 0.3
    drift = np.sin(x * np.arange(1, 71)).sum() + np.tan(x) + np.arctan(np.cos(x) + 1)
    drift += (2 + np.cos(x)) ** 0.3 + np.sin(np.sin(2 * x))
    [[moved]] = Euler(model, dt=1, x0=x)(rng(), 1, [1]) - draws(rng(), 1, 1)
    assert moved == pytest.approx(x + drift, rel=1e-12)


def test_a_helper_is_compiled_once_for_all_rows(monkeypatch):
    @compiling.jitted
    def double(rows, row):
        rows[row] *= 2

    def driver(rows):
        double(rows, 0)
        double(rows, 2)

    spy = Mock(wraps=compiling.compiler.compile_extra)
    monkeypatch.setattr(compiling.compiler, "compile_extra", spy)
    rows = np.ones(3)
    numba.njit(driver)(rows)
    assert rows.tolist() == [2, 1, 2]
    assert [call.args[2] for call in spy.call_args_list].count(double) == 1


def test_a_high_power_is_not_multiplied_out():
    likelihood = fractional.Likelihood(Model("(theta + 1)^2*(x + t + 1 + sin(x) + cos(x))^60"), 0.7, 0.1)
    assert likelihood.drift.size == 3
    with pytest.raises(InputError, match="interpolated"):
        fractional.Likelihood(Model("(theta + x + t + sin(x) + cos(x))^60"), 0.7, 0.1)


def test_a_potential_counts_once_toward_the_characters_of_a_model():
    state = [f"x{i}" for i in range(100)]
    assert models.langevin("+".join(f"{x}^2*1.0000000000000000" for x in state), state=state).dimension == 100


def test_the_moments_of_blocks_are_those_of_all_draws():
    values, taken = rng().normal(1e6, 1, (1000, 2)), itertools.count()
    with ThreadPoolExecutor(1) as pool:
        means, errors = _means_and_errors(
            pool, rng(), None, "", lambda _, size: values[300 * next(taken) :][:size], 1000, 300
        )
    np.testing.assert_allclose([means, errors], [values.mean(0), values.std(0, ddof=1) / 1000**0.5], rtol=1e-9)


def test_a_long_wait_is_announced_once(slow_clock, capsys):
    assert list(Forecast("work").over(range(9))) == list(range(9))
    assert capsys.readouterr() == ("", "esseen: work will take about 3 min.\n")


def test_short_work_is_silent(monkeypatch, capsys):
    monkeypatch.setattr(forecast, "_clock", itertools.count().__next__)
    list(Forecast("work").over(range(29)))
    assert capsys.readouterr().err == ""


def test_compiling_is_no_part_of_the_pace(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(forecast, "_untimed_seconds", 0.0)
    monkeypatch.setattr(forecast, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    work = Forecast("work")
    with forecast.untimed():
        now[0] = 10.0
    work.reached(0.001)
    assert capsys.readouterr().err == ""


def test_the_parts_of_announced_work_are_silent(capsys):
    with Forecast("whole").covering() as whole:
        whole.expect(600)
        Forecast("part").expect(60)
    Forecast("next").expect(60)
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == ["whole", "next"]


@pytest.mark.parametrize(
    ("call", "work"),
    [
        (lambda: price(put(dates=5), "sgdct", steps=3, paths=100), "training"),
        (lambda: price(put(dates=5), "printed", steps=3, paths=100), "training"),
        (lambda: price(put(dates=5), "lsm", steps=100, paths=100), "regressing"),
        (lambda: price(put(dates=1), "lsm", steps=100, paths=300_000), "valuing on fresh paths"),
        (lambda: price(put(dates=2), "lsm", steps=100, paths=100), "nested simulation"),
        (lambda: fractional.fgn(rng(), 64, 2**12, 0.7), "drawing the paths"),
        (lambda: fractional.fit(OU, rng().normal(size=99).cumsum(), 0.1), "fitting H"),
        (lambda: formula_fitter("-k*x^3").fit(rng().normal(size=(1, 50)), 0.1, 0.95, 0), "finding the intervals"),
    ],
)
def test_slow_work_is_forecast(call, work, slow_clock, capsys):
    call()
    assert f"esseen: {work} will take about" in capsys.readouterr().err


def test_compiling_is_forecast_unless_the_cache_has_the_code(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(compiling, "cache_folder", lambda: tmp_path)
    code = Model("x + 0.192837465").drift_code
    function = compiling.compile_source(code.source, "evaluate", codegen.LANE_FUNCTION.signature, 90).py_func
    assert capsys.readouterr().err == "esseen: compiling these formulas will take about 2 min.\n"
    compiling._compile(function, codegen.LANE_FUNCTION.signature, 90)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "call",
    [
        lambda: Euler(OU, theta=1, dt=1e-3)(rng(), 256, [1e7]),
        lambda: fractional.fgn(rng(), 32, 2**17, 0.7, method="levinson"),
    ],
)
def test_a_long_driver_reports_its_pace_and_can_be_interrupted(call, monkeypatch):
    def interrupt(self, share):
        assert 0 <= share < 1
        if share:
            raise KeyboardInterrupt

    monkeypatch.setattr(Forecast, "reached", interrupt)
    with pytest.raises(KeyboardInterrupt):
        call()


def test_a_watched_driver_passes_its_error_on():
    with pytest.raises(ZeroDivisionError):
        run_watched("work", 1, lambda status: 1 / 0, brief=False)


def test_watching_changes_no_path(monkeypatch):
    sampler = Euler(OU, theta=1, dt=0.1)
    expected = sampler(rng(), 300, [1, 2])
    monkeypatch.setattr(euler, "_BRIEF", 0)
    np.testing.assert_array_equal(sampler(rng(), 300, [1, 2]), expected)
