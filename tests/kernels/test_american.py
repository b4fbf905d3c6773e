import json

import numpy as np
import pytest
from scipy import stats

from esseen.command.main import main
from esseen.kernels import InputError
from esseen.kernels.american import BASES, NetworkPolicy, Option, price, train
from esseen.kernels.american.network import Network
from esseen.suites.american import oracles

PUT = {"spot": 36, "strike": 40, "rate": 0.06, "volatility": 0.2, "maturity": 1, "dates": 25}


def rng():
    return np.random.default_rng(2)


@pytest.fixture
def network():
    option = Option("arithmetic-put", model="bachelier", assets=3, correlation=0.3, **PUT | {"volatility": 8})
    network = Network(option, rng(), 5, np.float64)
    for name, value in network.parameters.items():
        network.parameters[name] = np.asarray(value + rng().normal(0, 0.5, value.shape))
    return network


def test_the_residual_is_the_generator_of_the_value(network):
    s, z, h = np.array([0.1, 0.8]), rng().standard_normal((2, 3)), 1e-4

    def q(ds=0.0, dz=0.0):
        return network.at(s + ds, z + dz).value

    laplacian = sum(q(dz=step) - 2 * q() + q(dz=-step) for step in h * np.eye(3)) / h**2
    expected = (q(h) - q(-h)) / (2 * h) + network.option.clock_speed(s) * laplacian / 2 - 0.06 * q()
    np.testing.assert_allclose(network.at(s, z).residual, expected, atol=1e-5)


def test_the_gradient_matches_differences(network):
    s, z, (p, y) = np.array([0.1, 0.8, 1.0]), rng().standard_normal((3, 3)), rng().random((2, 3))
    gradients = network.at(s, z).gradient(p, y)
    for name, value in network.parameters.items():
        for index in np.ndindex(value.shape):
            ends = []
            for shift in (1e-6, -2e-6):
                value[index] += shift
                ends.append(p @ network.at(s, z).value + y @ network.at(s, z).residual)
            value[index] += 1e-6
            assert gradients[name][index] == pytest.approx((ends[0] - ends[1]) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("correlation", [-0.5, 0.0, 0.6, 1.0])
def test_the_assets_have_their_covariance(correlation):
    option = Option("max-call", assets=3, correlation=correlation, **PUT | {"maturity": 2})
    root = np.log(option.prices(0.5, np.eye(3)) / option.prices(0.5, np.zeros((3, 3))))
    np.testing.assert_allclose(root.T @ root, 0.08 * (correlation + (1 - correlation) * np.eye(3)), atol=1e-12)


@pytest.mark.parametrize(
    "changes",
    [
        {"rate": 0.0},
        {"rate": -0.02, "dividend": -0.05},
        {"spot": 4},
        {"spot": 60},
        {"dates": 1},
        {"spot": 36e7, "strike": 40e7},
        {"spot": 36e-7, "strike": 40e-7},
    ],
    ids=str,
)
@pytest.mark.parametrize("method", ["sgdct", "lsm"])
def test_the_bounds_hold_at_the_edges(method, changes):
    terms = {"dividend": 0.0} | PUT | changes
    result = price(
        Option("put", **terms),
        method,
        rng=rng(),
        steps=800 if method == "sgdct" else 20_000,
        paths=2000 if method == "sgdct" else 50_000,
    )
    dates = terms.pop("dates")
    value, slack = oracles.bermudan(oracles.Single(-1, **terms), dates), 0.004 * terms["strike"]
    assert value - slack < result.lower + 5 * result.lower_se
    assert result.lower - 5 * result.lower_se < value
    if method == "sgdct":
        assert value < result.upper + 5 * result.upper_se < value + 3 * slack


def test_an_untrained_network_still_brackets():
    result = price(Option("put", **PUT | {"dates": 50}), steps=1, rng=rng())
    assert result.lower - 5 * result.lower_se < 4.4778 < result.upper


def test_the_upper_bound_of_a_lognormal_call_has_light_tails():
    """A hedge by the network alone gives a kurtosis in the hundreds, and a standard error that cannot be trusted."""
    option = Option("call", spot=1, strike=1, rate=0, dividend=0.02, volatility=0.25, maturity=2, dates=100)
    policy, draws = NetworkPolicy(train(option, rng(), steps=2000)), rng()
    assert stats.kurtosis(np.concatenate([policy.bounds(draws, 1024)[:, 1] for _ in range(16)])) < 20


def test_a_price_that_no_path_reaches_is_flagged():
    result = price(Option("put", **PUT | {"spot": 4000}), "lsm", paths=1000, steps=1000, rng=rng())
    assert (result.lower, "too small" in result.note) == (0, True)


@pytest.mark.parametrize("basis", BASES)
def test_a_max_call_in_every_basis(basis):
    option = Option(
        "max-call", assets=2, spot=100, strike=100, rate=0.05, dividend=0.1, volatility=0.2, maturity=3, dates=9
    )
    result = price(option, "lsm", basis=basis, steps=30_000, rng=rng())
    assert (
        13.9017 * (0.985 if basis == "ranked" else 0.9) - 5 * result.lower_se
        < result.lower
        < 13.9017 + 5 * result.lower_se
    )


@pytest.mark.parametrize(
    ("payoff", "changes", "message"),
    [
        ("geometric-put", {"assets": 5, "correlation": -0.3}, "impossible among 5 assets"),
        ("geometric-put", {"assets": 5, "correlation": 1.1}, "impossible"),
        ("put", {"assets": 2}, "on one asset"),
        ("geometric-put", {"model": "bachelier"}, "no geometric mean"),
        ("arithmetic-put", {"assets": 3, "weights": [1, 2]}, "each of the 3 assets"),
        ("arithmetic-put", {"assets": 2, "weights": [1, 1]}, "sum to 2.*divide the strike by 2"),
        ("geometric-put", {"assets": 3, "weights": [0.33] * 3}, "sum to 0.99"),
        ("arithmetic-put", {"assets": 2, "weights": 1}, "sum to 2"),
        ("arithmetic-put", {"assets": 2, "weights": [2, -1]}, "not be negative"),
        ("put", {"weights": [1]}, "has no weights"),
        ("max-call", {"assets": 2, "weights": [0.5, 0.5]}, "has no weights"),
        ("put", {"correlation": 0.5}, "no correlation"),
        ("max-call", {"assets": 2, "dividend": [0, 0.1]}, "one number"),
        ("put", {"volatility": 20}, "fractions"),
        ("put", {"rate": 5}, "fractions"),
        ("put", {"spot": -1}, "must be positive"),
        ("put", {"strike": float("nan")}, "finite"),
        ("straddle", {}, "Unknown payoff"),
    ],
)
def test_bad_input_names_its_cause(payoff, changes, message):
    with pytest.raises(InputError, match=message):
        Option(payoff, **PUT | changes)


@pytest.mark.parametrize(
    ("payoff", "changes", "formula"),
    [
        ("put", {}, "max(40 - x, 0)"),
        ("call", {"model": "bachelier", "strike": -2}, "max(x + 2, 0)"),
        ("max-call", {"assets": 2}, "max(max(x1, x2) - 40, 0)"),
        ("geometric-put", {"assets": 3, "weights": [0.7, 0.2, 0.1]}, "max(40 - x1^0.7 * x2^0.2 * x3^0.1, 0)"),
        ("arithmetic-put", {"assets": 100}, "max(40 - (0.01*x1 + 0.01*x2 + ... + 0.01*x100), 0)"),
    ],
)
def test_the_payoff_is_spelled_out(payoff, changes, formula):
    assert Option(payoff, **PUT | changes).formula == formula


@pytest.mark.parametrize(("method", "basis"), [("sgdct", "linear"), ("sgdct", ""), ("lsm", "")])
def test_a_basis_is_used_or_refused(method, basis):
    with pytest.raises(InputError, match="basis"):
        price(Option("put", **PUT), method, basis=basis)


def test_the_command_prices_the_weights_as_given(capsys):
    """Under Bachelier the basket is normal, so a call at the money is worth its deviation over sqrt(2 pi)."""
    terms = "--payoff arithmetic-call --model bachelier --assets 2 --spot 100,80 --volatility 20 --maturity 1 --dates 1"
    arguments = ["price", *terms.split(), "--method=lsm", "--steps=100"]
    assert main([*arguments, "--weights=1,1", "--strike=180"]) == 2
    assert "must sum to 1, and these sum to 2" in capsys.readouterr().err
    arguments += ["--weights=0.75,0.25", "--strike=95"]
    assert main([*arguments, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["payoff"] == "max((0.75*x1 + 0.25*x2) - 95, 0)"
    value = 20 * np.hypot(0.75, 0.25) / np.sqrt(2 * np.pi)
    assert result["lower"] == pytest.approx(value, abs=6 * result["lower_se"])
    assert main(arguments) == 0
    assert result["payoff"] in capsys.readouterr().out


def test_the_command(capsys):
    arguments = ["price", "--payoff", "put", *(f"--{name}={value}" for name, value in PUT.items()), "--paths=1000"]
    assert main([*arguments, "--method", "lsm", "--steps=5000", "--json"]) == 0
    printed = capsys.readouterr()
    assert (json.loads(printed.out)["upper"], json.loads(printed.out)["upper_se"], printed.err) == (None, None, "")
    assert main([*arguments, "--method=printed", "--steps=300"]) == 0
    assert "The bracket is for exercise on 25 evenly spaced dates" in capsys.readouterr().out
    assert main([*arguments, "--correlation", "2"]) == 2
