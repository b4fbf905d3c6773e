"""The options under test, each beside its oracle in one dimension, and the means to judge a fit on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from esseen import Finding, Study, checks
from esseen.kernels.american import Option
from esseen.suites.american.oracles import Single, continuation

# So many successes in a row prove a majority at an error rate below one in a million.
_FEWEST_FITS = 24

BASKET: dict[str, Any] = {
    "spot": 1.0,
    "strike": 1.0,
    "rate": 0.0,
    "dividend": 0.02,
    "volatility": 0.25,
    "maturity": 2.0,
}


def basket(
    model: str, assets: int, correlation: float = 0.75, weights: Any = None, dates: int = 100, **changes: Any
) -> tuple[Option, Single]:
    lognormal, terms = model == "black-scholes", BASKET | changes
    payoff, shares = (
        "geometric-call" if lognormal else "arithmetic-call",
        np.ones(assets) if weights is None else weights,
    )
    settings: dict[str, Any] = {
        "model": model,
        "assets": assets,
        "correlation": correlation if assets > 1 else 0.0,
        "weights": shares / shares.sum(),
        "dates": dates,
    }
    return Option(payoff, **settings | terms), Single.of_basket(
        shares / shares.sum(), correlation, side=1, lognormal=lognormal, **terms
    )


def put(spot: float = 36, volatility: float = 0.2, maturity: int = 1) -> tuple[Option, Single]:
    """From table 1 of Longstaff and Schwartz."""
    option = Option(
        "put", spot=spot, strike=40, rate=0.06, volatility=volatility, maturity=maturity, dates=50 * maturity
    )
    return option, Single(-1, spot, 40, 0.06, 0.0, volatility, maturity)


def regret(policy: Any, oracle: Single, rng: np.random.Generator, count: int) -> Any:
    """Sum what the wrong decisions on each path cost. The mean is the price less the value of the policy."""
    option = policy.option
    w, onward = continuation(oracle, option.dates)
    z = np.zeros((count, option.assets))
    alive = np.ones(count, dtype=bool)
    loss = np.zeros(count)
    for date, variance in enumerate(np.diff(option.clock(option.times[:-1])), 1):
        z += option.normals(rng, count) * variance**0.5
        payoff = option.payoff(option.times[date], z) * option.discount(option.times[date])
        # A positive payoff tells the level of the basket. Where it is 0, every policy rightly goes on.
        levels = oracle.payoff(oracle.maturity * date / option.dates, w)
        order = np.flatnonzero(levels > 0)[:: oracle.side]
        gain = (payoff > 0) * (payoff - np.interp(payoff, levels[order], onward[date, order]))
        stops = policy.exercises(date, z)
        loss += alive * np.maximum(np.where(stops, -gain, gain), 0)
        alive &= ~stops
    return loss


def training_rng() -> np.random.Generator:
    """Give a generator that follows the run's seed and the calling test, for a policy that is fitted once.

    A claim about such a policy must hold for every policy. One about how well a method fits is for `in_most_fits`.
    """
    return np.random.default_rng(int(Study(lambda rng: rng.integers(2**53)).draw(1).estimate[0]))


def in_most_fits(
    error: Callable[[np.random.Generator], float], at_most: float, settings: dict[str, Any], **options: Any
) -> Finding:
    """Claim that the median error of a method is at most so much, where each call of `error` makes a fit of its own.

    The claim is about the law of the fits, so no lucky or unlucky one can make it true or false.
    """
    return checks.probability(
        Study(error, settings=settings),
        at_least=0.5,
        event=lambda errors: errors <= at_most,
        first_look=_FEWEST_FITS,
        **options,
    )
