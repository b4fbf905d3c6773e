"""Arguments mean what they say, or are refused."""

import numpy as np
import pytest
from scipy import integrate

from esseen.kernels import SGDCT, Euler, InputError, Model, draws, fractional, long_run_mean, models
from esseen.kernels.american import QLearning
from esseen.kernels.ergodic import ErgodicInterval, ErgodicMean, InvariantLaw, Steps
from esseen.kernels.ergodic.probes import Probes

RATE, KAPPA, LEVEL, XI, RHO = 0.05, 2.0, 0.04, 0.3, -0.6
OU = models.ornstein_uhlenbeck()
LIKELIHOOD = fractional.Likelihood(OU, 0.7, 0.1)
SERIES = np.sin(np.arange(64.0) ** 2)
RULE = {"theta": 1, "theta0": 1, "dt": 0.1, "c_alpha": 4, "c_0": 10}


def rng():
    return np.random.default_rng(5)


def plane(positive):
    return Model(["v - y", "y - v"], state=["y", "v"], positive=positive)


def heston_put():
    """At the money, on a spot of 1 for a year, by Lewis's integral of the characteristic function of the log price."""

    def characteristic(u):
        b = KAPPA - 1j * RHO * XI * u
        d = np.sqrt(b * b + XI**2 * (1j * u + u * u))
        g, decay = (b - d) / (b + d), np.exp(-d)
        of_level = KAPPA * (b - d - 2 * np.log((1 - g * decay) / (1 - g)))
        return np.exp(1j * u * RATE + LEVEL / XI**2 * (of_level + (b - d) * (1 - decay) / (1 - g * decay)))

    area = integrate.quad(lambda u: characteristic(u - 0.5j).real / (u * u + 0.25), 0, 200, limit=200)[0]
    return np.exp(-RATE) * (1 - area / np.pi)


def test_a_heston_put_has_its_price():
    model = Model(
        ["r - v/2", "kappa*(level - v)"],
        [["sqrt(v)", 0], ["rho*xi*sqrt(v)", "sqrt(1 - rho^2)*xi*sqrt(v)"]],
        state=["y", "v"],
        constants={"r": RATE, "kappa": KAPPA, "level": LEVEL, "xi": XI, "rho": RHO},
        positive=["v"],
    )
    y = Euler(model, dt=0.002, x0=[0, LEVEL])(rng(), 200_000, [1.0])[:, 0, 0]
    payoffs = np.exp(-RATE) * np.maximum(1 - np.exp(y), 0)
    assert payoffs.mean() == pytest.approx(heston_put(), abs=6 * payoffs.std() / np.sqrt(len(y)))


@pytest.mark.parametrize(
    ("positive", "floor"),
    [(["v"], [-np.inf, 0]), ("y", [0, -np.inf]), ({"v", "y"}, 0), (True, 0), ([], -np.inf), (False, -np.inf)],
)
def test_only_the_named_coordinates_are_clamped(positive, floor):
    model, x = plane(positive), np.zeros((200, 2))
    for shock in draws(rng(), 200, 20).reshape(200, 10, 2).transpose(1, 0, 2):
        seen = np.maximum(x, floor)
        x = x + 0.1 * (seen[:, ::-1] - seen) + np.sqrt(0.1) * shock
    expected = np.maximum(x, floor)
    np.testing.assert_allclose(Euler(model, dt=0.1)(rng(), 200, [1.0])[:, 0], expected, atol=1e-12)
    means, states = ErgodicMean(model, ["y", "v"], Steps(0.1), burn_in=9).run(rng(), 200, [10])
    np.testing.assert_allclose([means[:, 0], states[:, 0]], [seen, expected], atol=1e-12)
    assert ((Probes(model).points.min(axis=0) >= 0) == (np.array(floor) == 0)).all()


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: plane(["w"]), r"names from the state \(y, v\)"),
        (lambda: plane([False, True]), "names from the state"),
        (lambda: plane({"y": False, "v": True}), "names from the state"),
        (lambda: plane("no"), "names from the state"),
        (lambda: plane(2), "True or False"),
        (lambda: Euler(plane(True), dt=0.1, x0=[-1, 1]), "cannot be negative"),
        (lambda: Model(["-a", "-b"], state={"a", "b"}), "list of names"),
        (lambda: Model("-a*x", parameters={"a": 2.0}), "list of names"),
        (lambda: Model("-a*x", constants=["a"]), "map names to values"),
        (lambda: SGDCT(OU, noise="", **RULE), "Unknown noise"),
        (lambda: SGDCT(OU, volatility=True, **RULE), "must be Volatility"),
        (lambda: SGDCT(OU, **RULE).theory(continuous="no"), "True or False"),
        (lambda: LIKELIHOOD.mle(SERIES, debias="no"), "True or False"),
        (lambda: LIKELIHOOD.mle(np.ma.masked_greater(SERIES, 0.9)), "has NaN"),
        (lambda: fractional.fit(OU, SERIES, 0.1, debias="no"), "True or False"),
        (lambda: fractional.Recursive(LIKELIHOOD, "evolution", start_time=1, milstein="no"), "True or False"),
        (lambda: fractional.Recursive(LIKELIHOOD, "evolution", start_time=1, nu=0.7), "no use for nu"),
        (lambda: fractional.Recursive(LIKELIHOOD, "newton", start_time=1, alpha=1), "no use for alpha"),
        (lambda: QLearning("sampled", reward="x", value=["theta*x", "x"], discount=1, dt=1, rate="1"), "is text"),
        (lambda: ErgodicInterval(Model("-x"), "x")(rng(), 1, [2000.5]), "whole numbers"),
        (lambda: long_run_mean(plane(False), "y", period=1), "one dimension"),
        (lambda: InvariantLaw(models.cir(1, 1, 1), period=1), "half-line or on a circle"),
    ],
)
def test_what_would_be_misread_or_ignored_is_refused(act, message):
    with pytest.raises(InputError, match=message):
        act()
