"""The contract: assets, a payoff and the dates on which it can be exercised."""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import ArrayLike
from scipy import special

from esseen.kernels.american.assets import (
    ASSETS,
    PRICE_FUNCTION,
    Assets,
    PriceFunction,
    fill_prices,
    loadings,
    read_correlation,
)
from esseen.kernels.american.payoffs import assets_named, for_each_asset, read_payoff
from esseen.kernels.arguments import finite_array, number, positive, require_choice, whole_number
from esseen.kernels.compiling import jitted, kernel
from esseen.kernels.errors import InputError
from esseen.kernels.lanes import (
    LANE_FUNCTION,
    LANES,
    MATRIX,
    VECTOR,
    Floats,
    LaneFunction,
    aligned_zeros,
    lanes_for,
    load,
)
from esseen.kernels.noise import draws

MODELS = ("black-scholes", "bachelier")
"""The laws that the assets of an `Option` can follow."""

_MOST_ASSETS, _MOST_DATES = 1000, 10_000
_MOST_WORK = 10**13
# A path's step through the network costs about as much as this many more assets.
NETWORK_COST = 32
_LARGEST_EXPONENT, _WIDEST_SPREAD = 5, 2
_PILOT = 4096
_MOST_NUMBERS_SHOWN = 12

Contract = tuple[Assets, Floats]
"""The assets, and the constants of the payoff's lane function."""
QUOTING = PRICE_FUNCTION, LANE_FUNCTION, types.Tuple((ASSETS, VECTOR))
"""The types of the first arguments of `quote`."""
Quotes = tuple[Floats, Floats, Floats, Floats]
"""Lanes for the time, for the log prices, for the prices, and for the payoff, which is the top row of the last."""


class Option:
    """An option that can be exercised on some dates after today. Rates are continuous and yearly.

    Args:
        payoff: One of `PAYOFFS`, or a formula in the prices x1, x2... and `strike`. A negative value pays nothing.
        spot: Today's price: one number, or one for each asset.
        volatility: Likewise. Under Bachelier it is in the units of the price.
        strike: Not for a formula that does without it.
        maturity: In years. A list of `dates` makes it needless.
        rate: The interest rate.
        dividend: The yield: one number, or under Black-Scholes one for each asset.
        model: "black-scholes", or "bachelier" for dx = (r - q) x dt + sigma dW.
        assets: Their number. By default as many as the lists, the matrix or the formula have.
        correlation: One number for every two assets, or a matrix.
        weights: Of a basket, with sum 1. By default they are equal.
        dates: A number n, for the times T/n, 2T/n... T, or a list of times in years that ends at maturity.
    """

    def __init__(
        self,
        payoff: str,
        *,
        spot: ArrayLike,
        volatility: ArrayLike,
        strike: float | None = None,
        maturity: float | None = None,
        rate: float = 0.0,
        dividend: ArrayLike = 0.0,
        model: str = "black-scholes",
        assets: int | None = None,
        correlation: ArrayLike = 0.0,
        weights: ArrayLike | None = None,
        dates: ArrayLike = 50,
    ) -> None:
        require_choice("model", model, MODELS)
        if not isinstance(payoff, str):
            raise InputError(f"payoff must be a name such as 'put', or a formula as text, not {payoff!r}.")
        self.model, self.payoff_name, self.lognormal = model, payoff, model == "black-scholes"
        by_asset = {"spot": spot, "volatility": volatility, "dividend": dividend}
        if assets is None:
            lists = by_asset | {"correlation": correlation, "weights": 1 if weights is None else weights}
            longest = max(len(np.atleast_1d(finite_array(*each))) for each in lists.items())
            assets = longest if longest > 1 else assets_named(payoff)
        self.assets = whole_number("assets", assets, _MOST_ASSETS)
        self.spot, self.volatility, self.dividend = (for_each_asset(*each, self.assets) for each in by_asset.items())
        self.rate, self.correlation = number("rate", rate), read_correlation(correlation, self.assets)
        # `times` are shares of the maturity, from 0 for today to 1.
        self.maturity, self.times = _read_dates(dates, maturity)
        self.dates = len(self.times) - 1
        self.pays = read_payoff(payoff, self.assets, strike, weights)
        self.strike = None if strike is None else float(strike)
        self._refuse_nonsense()
        scales = self.volatility * math.sqrt(self.maturity)
        # How far an asset's price moves by expiry, roughly: the unit that frees the solvers of the currency.
        self.spread = float(np.mean(scales * (self.spot if self.lognormal else 1)))
        start = np.log(self.spot) if self.lognormal else self.spot
        growth = self.rate - self.dividend - self.lognormal * self.volatility**2 / 2
        self._lanes = Assets(self.lognormal, True, start, growth, *loadings(scales, self.correlation))

    def quoting(self, with_prices: bool) -> tuple[Any, Any, Contract]:
        """The first arguments of `quote`. A geometric mean needs only the log prices, unless the caller wants more."""
        assets = self._lanes._replace(with_prices=with_prices or self.pays.kind != "geometric")
        return fill_prices(), self.pays.function, (assets, self.pays.constants)

    @property
    def quote_rows(self) -> int:
        """The rows that `quotes_in` takes."""
        return 1 + 2 * self.assets + self.pays.rows

    def _refuse_nonsense(self) -> None:
        if self.volatility.min() <= 0:
            raise InputError(f"volatility must be positive, not {self.volatility.min():g}.")
        if not self.lognormal and self.pays.kind == "geometric":
            raise InputError(
                "Bachelier prices can be negative, and then have no geometric mean. Use an arithmetic basket."
            )
        if not self.lognormal and np.ptp(self.dividend):
            raise InputError("Under Bachelier all assets share one dividend yield. Give one, or use black-scholes.")
        if self.lognormal and (self.spot.min() <= 0 or (self.pays.kind != "formula" and (self.strike or 0) < 0)):
            raise InputError("Under Black-Scholes the spot must be positive, and the strike not negative.")
        if self.lognormal and self.volatility.max() * math.sqrt(self.maturity) > _WIDEST_SPREAD:
            raise InputError(
                f"A volatility of {self.volatility.max():g} over {self.maturity:g} years is too wide to simulate: "
                f"volatility x sqrt(maturity) may be at most {_WIDEST_SPREAD}. Give fractions, as 0.2 for 20%."
            )
        for name, largest in [("rate", abs(self.rate)), ("dividend", np.abs(self.dividend).max())]:
            if largest >= 1 or largest * self.maturity > _LARGEST_EXPONENT:
                raise InputError(
                    f"A {name} of size {largest:g} is too large: it must be below 1, and at most {_LARGEST_EXPONENT} / "
                    "maturity. Rates are fractions, such as 0.05 for 5%."
                )

    def require_moderate_growth(self) -> None:
        """Refuse a formula that grows faster than the most volatile asset allowed. Rare paths would carry its price.

        The growth is the slope of the log payoff in z, some way uphill from the best of a fixed sample at maturity.
        """
        if self.pays.kind != "formula":
            return
        unit = math.sqrt(self.clock(1.0))
        points = unit * self.normals(np.random.default_rng(0), _PILOT)
        best = points[self.payoff(1.0, points).argmax()]
        nudges = 1e-3 * unit * np.eye(self.assets)
        uphill = self.payoff(1.0, best + nudges) - self.payoff(1.0, best - nudges)
        if not uphill.any():
            return
        near, far = self.payoff(1.0, best + np.outer([2, 3], unit * uphill / np.linalg.norm(uphill)))
        if near and (growth := math.log(max(far / near, 1))) > 1.05 * _WIDEST_SPREAD:
            raise InputError(
                f"The payoff {self.formula} grows like an asset whose volatility x sqrt(maturity) is {growth:.2g}, and "
                f"the limit is {_WIDEST_SPREAD}. Paths too rare to simulate would carry its price. Cap it with min()."
            )

    def path_count(self, name: str, paths: object, most: int) -> int:
        """A number of paths up to `most`, if following them through all dates is within the limit on work."""
        count = whole_number(name, paths, most)
        if count > (affordable := _MOST_WORK // (self.dates * (self.assets + NETWORK_COST))):
            raise InputError(
                f"With {self.dates:,} dates and {self.assets:,} assets, {name} may be at most {affordable:,}, not "
                f"{count:,}. Give a smaller number, or fewer dates."
            )
        return count

    @property
    def _carry(self) -> float:
        return float(self.rate - self.dividend[0]) * self.maturity

    def clock(self, s: Any) -> Any:
        """The variance of each coordinate of z, the Brownian motion behind the prices, at a share s of the maturity."""
        return s if self.lognormal else s * special.exprel(-2 * self._carry * s)

    def clock_speed(self, s: Any) -> Any:
        return 1 + 0 * s if self.lognormal else np.exp(-2 * self._carry * s)

    def when(self, s: Any) -> Any:
        """Times in the form that `fill_prices` takes."""
        return s * self.maturity if self.lognormal else np.exp(self._carry * s)

    def discount(self, s: Any) -> Any:
        return np.exp(-self.rate * self.maturity * s)

    def normals(self, rng: np.random.Generator, count: int) -> Floats:
        """Standard normals of shape (count, assets). They are drawn in four rows, which is all that a counter gives."""
        size = count * self.assets
        return draws(rng, -(-size // 4), 4).T.ravel()[:size].reshape(count, self.assets)

    def prices(self, s: Any, z: Floats) -> Floats:
        """The prices at each row of z, at shares s of the maturity: one, or one for each row."""
        return self._quoted(s, z, self.assets)[:, 1:]

    def payoff(self, s: Any, z: Floats) -> Floats:
        """The payoff at each row of z, with s as for `prices`."""
        return self._quoted(s, z, 0)[:, 0]

    def _quoted(self, s: Any, z: Floats, prices: int) -> Floats:
        when, out = np.full((len(z), 1), np.reshape(self.when(s), (-1, 1)), float), np.empty((len(z), 1 + prices))
        memory = aligned_zeros((self.assets + self.quote_rows, lanes_for(len(z))))
        _quote_points(*self.quoting(prices > 0), when, np.ascontiguousarray(z, float), memory, out)
        self.require_defined(out[:, 0])
        return out

    def require_defined(self, payoffs: Floats) -> None:
        if not np.isfinite(payoffs).all():
            raise InputError(
                f"The payoff {self.formula} is not a finite number at some prices that the assets reach. "
                "Keep logarithms, roots and divisors away from 0 with max(), and cap exponentials with min()."
            )

    @property
    def formula(self) -> str:
        """The payoff in the prices x1, x2... The middle terms of a long one are left out."""
        return self.pays.text

    @property
    def evenly_spaced(self) -> bool:
        return bool(np.allclose(np.diff(self.times), 1 / self.dates))

    @property
    def schedule(self) -> str:
        """The exercise dates, in words."""
        if self.evenly_spaced:
            return f"{self.dates} evenly spaced dates after today" if self.dates > 1 else "one date, at maturity"
        return f"{self.dates} dates, at {_listed(self.times[1:] * self.maturity)} years"

    def describe(self) -> dict[str, str]:
        """Settings for a report."""
        named = "" if self.pays.kind == "formula" else f"{self.payoff_name}, "
        numbers = ("assets", "spot", "strike", "rate", "dividend", "volatility", "maturity")
        rows = self.correlation if np.ndim(self.correlation) else [self.correlation]
        return (
            {"model": self.model, "payoff": named + self.formula}
            | {name: _listed(value) for name in numbers if (value := getattr(self, name)) is not None}
            | {"correlation": "; ".join(map(_listed, np.asarray(rows)[:_MOST_NUMBERS_SHOWN])), "dates": self.schedule}
        )


def _listed(numbers: ArrayLike) -> str:
    values = np.atleast_1d(numbers)
    shown = [f"{each:g}" for each in (values if np.ptp(values) else values[:1])]
    if len(shown) > _MOST_NUMBERS_SHOWN:
        shown[_MOST_NUMBERS_SHOWN - 1 : -1] = ["..."]
    return ", ".join(shown)


def _read_dates(dates: ArrayLike, maturity: float | None) -> tuple[float, Floats]:
    if isinstance(dates, int | float | np.number):
        count = whole_number("dates", dates, _MOST_DATES)
        if maturity is None:
            raise InputError("Give the maturity in years, or the dates as a list of times.")
        return positive("maturity", maturity), np.linspace(0, 1, count + 1)
    times = finite_array("dates", dates)
    if times.ndim != 1 or not times.size or (np.diff(times, prepend=0) <= 0).any():
        raise InputError("dates must be their number, or an increasing list of times in years. Today, 0, is no date.")
    whole_number("dates", len(times), _MOST_DATES)
    if maturity is not None and not math.isclose(positive("maturity", maturity), times[-1]):
        raise InputError(
            f"The last date is {times[-1]:g}, but the maturity is {maturity:g}. Add that date, or give no maturity."
        )
    return float(times[-1]), np.append(0, times / times[-1])


@jitted
def quotes_in(rows: Floats, assets: int) -> Quotes:
    return rows[:1], rows[1 : 1 + assets], rows[1 + assets : 1 + 2 * assets], rows[1 + 2 * assets :]


@jitted
def quote(to_prices: PriceFunction, pay: LaneFunction, contract: Contract, z: Floats, quotes: Quotes) -> None:
    """Fill in the prices and the payoff, at the time that `quotes` holds."""
    when, logs, prices, payoff = quotes
    to_prices(contract[0], when, z, logs, prices)
    pay(0.0, prices, logs, contract[1], payoff)


@kernel(*QUOTING, MATRIX, MATRIX, MATRIX, MATRIX, allocates=False)
def _quote_points(
    to_prices: PriceFunction,
    pay: LaneFunction,
    contract: Contract,
    when: Floats,
    z: Floats,
    memory: Floats,
    out: Floats,
) -> None:
    """Each row of `out` gets the payoff, and then as many prices as it has room for."""
    assets = z.shape[1]
    quotes = quotes_in(memory[assets:], assets)
    for first in range(0, len(z), LANES):
        load(z, first, memory)
        load(when, first, quotes[0])
        quote(to_prices, pay, contract, memory, quotes)
        for lane in range(min(LANES, len(z) - first)):
            out[first + lane, 0] = quotes[3][0, lane]
            for i in range(out.shape[1] - 1):
                out[first + lane, 1 + i] = quotes[2][i, lane]
