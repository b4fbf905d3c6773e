"""Both bounds of any policy, the upper by nested simulation, and how tight each method makes them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks, profile
from esseen.kernels.american import LeastSquaresPolicy, NetworkPolicy, Option, train
from esseen.suites.american import oracles
from esseen.suites.american.problems import basket, in_most_fits, training_rng
from esseen.suites.profiles import by_profile, sampled

SOURCE = "Andersen and Broadie (2004)"
ROOM = "A good policy puts the bound almost on the price, where no simulation could tell the side."


def _lower(policy: Any, paths: int, rng: Generator, count: int) -> Any:
    """Estimate the lower bound `count` times. A hedge cuts the noise of a network's paths, so it takes fewer."""
    each = paths // 128 if isinstance(policy, NetworkPolicy) else paths
    return policy.payoffs(rng, count * each).reshape(count, -1).mean(axis=1)


def _gap(policy: Any, outer: int, rng: Generator, count: int) -> Any:
    """Estimate `count` times how far the upper bound is above the lower."""
    inner = 16 if isinstance(policy, NetworkPolicy) else 256
    return policy.gaps(rng, count * outer, inner).reshape(count, -1).mean(axis=1)


def _upper(policy: Any, rng: Generator, count: int) -> Any:
    return _lower(policy, 512, rng, count) + _gap(policy, 2, rng, count)


def _holds(policy: Any, name: str, value: float, source: str = SOURCE) -> None:
    """Claim that the bounds lie on their sides of the price, as they do however bad the policy is."""
    settings = policy.option.describe()
    lower = Study.batched(partial(_lower, policy, 512), block=32, settings=settings)
    upper = Study.batched(partial(_upper, policy), block=32, settings=settings)
    about: dict[str, Any] = {"tolerance": 0.01 * value, "first_look": 512, "reason": ROOM, "source": source}
    price = f"the price, {value:.5g}"
    assert checks.mean(lower, at_most=value, title=f"The lower bound of {name} is at most {price}", **about)
    assert checks.mean(upper, at_least=value, title=f"The upper bound of {name} is at least {price}", **about)


def _near(
    option: Option,
    fit: Callable[[Generator], Any],
    name: str,
    value: float,
    share: float,
    tight: bool = True,
    source: str = SOURCE,
    valued_on: int = 2**17,
) -> None:
    """Claim that most fits bring both bounds within a share of the price.

    For a method that is not `tight` this is a control, and the lower bound alone refutes it.
    """

    def error(rng: Generator) -> float:
        policy = fit(rng)
        bounds = [_lower(policy, valued_on, rng, 1)]
        if tight:
            bounds.append(bounds[0] + _gap(policy, 256, rng, 1))
        return float(np.abs(np.array(bounds) / value - 1).max())

    subject = f"both bounds of {name} are" if tight else f"the lower bound of {name} is"
    assert in_most_fits(
        error,
        share,
        option.describe(),
        expect="pass" if tight else "fail",
        title=f"In most fits, {subject} within {share:.0%} of the price, {value:.5g}",
        source=source,
    )


@pytest.mark.parametrize("basis", sampled(["ranked", "linear"], "linear"))
def test_a_max_call(basis: str) -> None:
    """The ranked prices bracket a call on the higher of two assets tightly. A linear basis does not."""
    terms: dict[str, Any] = {"spot": 100, "strike": 100, "rate": 0.05, "dividend": 0.1, "volatility": 0.2}
    option = Option("max-call", assets=2, maturity=3, dates=9, **terms)
    fit = partial(LeastSquaresPolicy, option, basis=basis)
    # The price is that of Becker, Cheridito and Jentzen (2019).
    name, value = f"least squares on the {basis} basis", 13.902
    _holds(fit(training_rng()), name, value)
    _near(option, fit, name, value, 0.01, tight=basis == "ranked")


def test_unequal_assets() -> None:
    """A geometric basket of unequal assets with a full correlation matrix is worth as much as its reduction to one."""
    weights, times = np.array([0.4, 0.3, 0.2, 0.1]), (0.1, 0.25, 0.5, 1.0, 1.2, 2.0)
    matrix = np.array([[1, 0.7, -0.3, 0.2], [0.7, 1, 0, 0.5], [-0.3, 0, 1, 0.4], [0.2, 0.5, 0.4, 1]])
    terms: dict[str, Any] = {
        "spot": [90, 100, 110, 80],
        "volatility": [0.15, 0.4, 0.25, 0.5],
        "dividend": [0, 0.02, 0.05, 0.01],
        "strike": 100,
        "rate": 0.08,
        "maturity": 2.0,
    }
    value = oracles.bermudan(oracles.Single.of_basket(weights, matrix, side=-1, **terms), times)
    correlated, independent = (
        Option("geometric-put", weights=weights, correlation=each, dates=times, **terms) for each in (matrix, 0.0)
    )
    fit, name = partial(LeastSquaresPolicy, correlated), "a basket of unequal assets"
    _holds(fit(training_rng()), name, value)
    _near(correlated, fit, name, value, 0.01)
    # No policy is worth more than the price of independent assets, which is below the limit of this claim.
    assert oracles.bermudan(oracles.Single.of_basket(weights, 0.0, side=-1, **terms), times) < 0.97 * value
    assert checks.mean(
        Study.batched(LeastSquaresPolicy(independent, training_rng()).payoffs, settings=independent.describe()),
        at_least=value,
        at_most=value,
        tolerance=0.01 * value,
        expect="fail",
        title="The basket is worth the same without its correlations",
    )


@pytest.mark.esseen_long
@pytest.mark.parametrize("method", sampled(["sgdct", "payoff", "linear"], "linear"))
def test_sgdct_beside_least_squares(method: str) -> None:
    """On 50 assets SGDCT brackets the price tightly, as least squares does on the payoff, but not on the prices."""
    option, oracle = basket("black-scholes", 50, dates=6)
    value = oracles.bermudan(oracle, option.dates)
    # Fitted on fewer paths the linear basis loses 8%, which a valuation with a standard error of 1% shows.
    paths, valued_on = by_profile(quick=(2000, 2**15), thorough=(5000, 2**17))

    def fit(rng: Generator) -> Any:
        if method == "sgdct":
            return NetworkPolicy(train(option, rng, steps=700))
        return LeastSquaresPolicy(option, rng, paths=paths, basis=method)

    name = "SGDCT" if method == "sgdct" else f"least squares on {paths:,} paths with the {method} basis"
    source = "Bishwal, section 4"
    # Nested simulation on 50 assets is dear, and the tests above show that the bounds of any policy hold.
    if profile() == "thorough":
        _holds(fit(training_rng()), name, value, source)
    _near(option, fit, name, value, 0.03, method != "linear", source, valued_on)
