"""Prices against oracles: what holds for every policy, and how near most fits of each method come."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks
from esseen.kernels.american import LeastSquaresPolicy, NetworkPolicy, Option, train, train_as_printed
from esseen.suites.american import oracles
from esseen.suites.american.problems import basket, in_most_fits, put, regret, training_rng
from esseen.suites.profiles import by_profile, sampled

THOROUGH = pytest.mark.esseen_thorough
BASKETS = list(itertools.product(["black-scholes", "bachelier"], [1, 3, 20, 100]))


def _basket(model: str, assets: int, **changes: Any) -> tuple[Option, oracles.Single]:
    """The cost grows with the dates. Ten of them keep nine tenths of the premium for early exercise."""
    return basket(model, assets, dates=by_profile(quick=10, thorough=100), **changes)


CASES: dict[str, Callable[[], tuple[Option, oracles.Single]]] = {
    **{f"{model}-{assets}": partial(_basket, model, assets) for model, assets in BASKETS},
    "weights": partial(_basket, "black-scholes", 100, correlation=0.3, weights=np.arange(1.0, 101) ** -2),
    "high-dividend": partial(_basket, "black-scholes", 100, correlation=0.5, rate=0.05, dividend=0.1),
    "galerkin": put,
}
IDENTITY = (
    r"For every stopping time, \(V_0 = E\, h_\tau + E \sum_{t \leq \tau} |h_t - C_t|\, 1\{\text{wrong at } t\}\), "
    "where h is the discounted payoff and C the true value of going on."
)


def _trained(case: str, option: Option, rng: Generator, steps: int) -> NetworkPolicy:
    return NetworkPolicy(train(option, rng, steps=steps, loss="galerkin" if case == "galerkin" else "obstacle"))


def _bracket(case: str) -> None:
    """Claim what is true of every network. Training only cuts the noise, through the hedge."""
    option, oracle = CASES[case]()
    policy = _trained(case, option, training_rng(), 800)
    value = oracles.bermudan(oracle, option.dates)
    european = oracles.bermudan(oracle, 1)

    def made_good(rng: Generator, count: int) -> Any:
        return policy.bounds(rng, count)[:, 0] + regret(policy, oracle, rng, count)

    whole = Study.batched(made_good, block=1024, settings=option.describe(), reuse=True)
    upper = Study.batched(lambda rng, count: policy.bounds(rng, count)[:, 1], settings=option.describe(), reuse=True)
    share = by_profile(quick=0.02, thorough=0.005)
    about: dict[str, Any] = {"tolerance": share * value, "reason": "It sets the effort. No policy needs any room."}
    subject = "SGDCT's lower bound, plus what its wrong decisions cost,"
    title = f"{subject} is the price, {value:.6g}"
    assert checks.mean(whole, at_least=value, at_most=value, title=title, statement=IDENTITY, **about)
    assert checks.mean(upper, at_least=value, title="SGDCT's upper bound is at least the price", **about)
    if value > 1.04 * european:
        assert checks.mean(upper, at_least=european, title="The upper bound is at least the European price")
        title = f"{subject} is just the European price"
        assert checks.mean(whole, at_least=european, at_most=european, expect="fail", title=title, **about)


@pytest.mark.parametrize(("model", "assets"), sampled(BASKETS, ("black-scholes", 100), ("bachelier", 3)))
def test_brackets(model: str, assets: int) -> None:
    """SGDCT's bounds hold the value of a basket call, which the solver does not know to be one-dimensional."""
    _bracket(f"{model}-{assets}")


@pytest.mark.parametrize("case", sampled(["weights", "high-dividend", "galerkin"], "galerkin"))
def test_harder_brackets(case: str) -> None:
    """So they do with a payoff off the main direction of the noise, a large premium, or the Deep Galerkin loss."""
    _bracket(case)


@pytest.mark.esseen_long
@pytest.mark.parametrize(
    ("case", "steps", "below", "above"),
    [
        ("black-scholes-100", 1200, 0.02, 0.05),
        pytest.param("black-scholes-100", 12_000, 0.01, 0.025, marks=THOROUGH),
        *(pytest.param(case, 2000, 0.02, 0.05, marks=THOROUGH) for case in CASES if case != "black-scholes-100"),
    ],
)
def test_tight_brackets(case: str, steps: int, below: float, above: float) -> None:
    """Most networks that SGDCT trains bring both bounds near the price."""
    option, oracle = CASES[case]()
    value = oracles.bermudan(oracle, option.dates)
    # With fewer dates, the upper bound has fewer chances to gain from the errors of a rougher network.
    steps = by_profile(quick=steps // 2, thorough=steps)

    def error(rng: Generator) -> float:
        bounds = _trained(case, option, rng, steps).bounds(rng, 1024).mean(axis=0)
        return float((np.abs(bounds / value - 1) / [below, above]).max())

    assert in_most_fits(
        error,
        1,
        option.describe() | {"training steps": steps},
        title=f"In most fits, SGDCT's lower bound is within {below:.0%} of the price, and its upper within {above:.1%}",
    )


def _relative_error(estimate: Callable[[Generator], float], value: float, rng: Generator) -> float:
    return abs(estimate(rng) / value - 1)


def _least_squares_price(option: Option, paths: int, rng: Generator) -> float:
    return float(LeastSquaresPolicy(option, rng, paths=paths).payoffs(rng, 2 * paths).mean())


@pytest.mark.parametrize(("volatility", "maturity"), sampled(itertools.product([0.2, 0.4], [1, 2]), (0.2, 1)))
def test_twenty_puts(volatility: float, maturity: int) -> None:
    """Least squares prices the puts of Longstaff and Schwartz: all twenty in the thorough profile."""
    paths, share = by_profile(quick=(10_000, 0.03), thorough=(50_000, 0.015))
    for spot in by_profile(quick=[36, 44], thorough=[36, 38, 40, 42, 44]):
        option, oracle = put(spot, volatility, maturity)
        value = oracles.bermudan(oracle, option.dates)
        price = partial(_least_squares_price, option, paths)
        assert in_most_fits(
            partial(_relative_error, price, value),
            share,
            option.describe(),
            title=f"From a spot of {spot}, most fits of least squares price the put within {share:.1%} of {value:.3f}",
            source="Longstaff and Schwartz, table 1",
        )
    if volatility < 0.3:
        assert in_most_fits(
            partial(_relative_error, price, oracles.bermudan(oracle, 1)),
            share,
            option.describe(),
            expect="fail",
            title="Most fitted policies are worth just the European put",
        )


def _share_lost(method: str, assets: int, rng: Generator) -> float:
    option, oracle = _basket("black-scholes", assets)
    if method == "SGDCT":
        policy: Any = NetworkPolicy(train(option, rng, steps=500))
    else:
        policy = LeastSquaresPolicy(option, rng, paths=4000, basis="linear" if method == "prices" else "payoff")
    return float(regret(policy, oracle, rng, 256).mean()) / oracles.bermudan(oracle, option.dates)


@pytest.mark.esseen_long
@pytest.mark.parametrize("method", sampled(["SGDCT", "payoff", "prices"], "payoff", "prices"))
def test_error_against_dimension(method: str) -> None:
    """Least squares on the prices loses its way in high dimension. SGDCT does not, nor does that on the payoff."""
    name = method if method == "SGDCT" else f"least squares on the {method}"
    # On three assets the prices lose just about 3%, so neither the claim nor its opposite could be decided.
    between = [20] if method == "prices" else [3, 20]
    for assets in by_profile(quick=[1, 100], thorough=[1, *between, 100]):
        assert in_most_fits(
            partial(_share_lost, method, assets),
            0.03,
            _basket("black-scholes", assets)[0].describe(),
            expect="fail" if method == "prices" and assets > 1 else "pass",
            title=f"In dimension {assets}, most fits of {name} lose at most 3% of the price",
            source="Bishwal, section 4",
        )


@pytest.mark.esseen_long
def test_the_trap_in_the_printed_rule() -> None:
    """From one start in the money, the printed rule can stop every path at once, and learn nothing but the payoff."""
    option, oracle = put()
    value = oracles.american(oracle)
    source = "Bishwal, (4.8) and (4.9)"

    def printed(rng: Generator) -> float:
        return train_as_printed(option, rng, paths=150, rate=0.004).value

    def descent(rng: Generator) -> float:
        return train(option, rng, steps=by_profile(quick=600, thorough=800)).value

    assert in_most_fits(
        partial(_relative_error, printed, 4.0),
        0.03,
        option.describe(),
        title="In most fits, the printed training rule is trapped within 3% of the payoff of a put, 4",
        source=source,
    )
    assert in_most_fits(
        partial(_relative_error, printed, value),
        0.03,
        option.describe(),
        expect="fail",
        title=f"In most fits, the printed training rule comes within 3% of the American value, {value:.4f}",
        source=source,
    )
    assert in_most_fits(
        partial(_relative_error, descent, value),
        0.03,
        option.describe(),
        title="In most fits, descent on the obstacle problem comes within 3% of the American value",
    )
