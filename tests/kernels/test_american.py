import numba
import numpy as np
import pytest
from scipy import stats

from esseen.kernels import InputError
from esseen.kernels.american import BASES, LeastSquaresPolicy, NetworkPolicy, Option, least_squares, price, train
from esseen.kernels.american.network import Network
from esseen.suites.american import oracles

PUT = {"spot": 36, "strike": 40, "rate": 0.06, "volatility": 0.2, "maturity": 1, "dates": 25}
MAX_CALL = {"spot": 100, "strike": 100, "rate": 0.05, "dividend": 0.1, "volatility": 0.2, "maturity": 3, "dates": 9}


def brackets(result, value):
    return result.lower - 5 * result.lower_se < value < result.upper + 5 * result.upper_se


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


def test_the_lanes_decide_as_the_network_does(network):
    option, z = network.option, rng().standard_normal((300, 3))
    policy, at, payoff = NetworkPolicy(network), network.at(0.4, z), option.payoff(0.4, z)
    expected = (payoff > 0) & (network.unit * (at.value + at.residual / 25) <= payoff)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(policy.exercises(10, z), expected)


def test_any_hedge_has_mean_zero(network):
    """With one date the policy has no choice, so the hedged payoff has the mean of the plain one."""
    network.option = Option("arithmetic-put", model="bachelier", assets=3, **PUT | {"volatility": 8, "dates": 1})
    payoffs = NetworkPolicy(network).payoffs(rng(), 20_000)
    value = oracles.bermudan(oracles.Single(-1, 36, 40, 0.06, 0, 8 / 3**0.5, 1, lognormal=False), 1)
    assert payoffs.mean() == pytest.approx(value, abs=5 * stats.sem(payoffs))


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
        paths=2000 if method == "sgdct" else 100_000,
    )
    dates = terms.pop("dates")
    value, slack = oracles.bermudan(oracles.Single(-1, **terms), dates), 0.004 * terms["strike"]
    assert value - slack < result.lower + 5 * result.lower_se
    assert result.lower - 5 * result.lower_se < value
    assert value < result.upper + 5 * result.upper_se < value + 3 * slack


def test_an_untrained_network_still_brackets():
    for paths in (1000, 8000):
        result = price(Option("put", **PUT | {"dates": 50}), "sgdct", steps=1, paths=paths, rng=rng())
        assert brackets(result, 4.4778)
        assert ("from its hedge" in str(result)) == (paths == 1000)


def test_the_upper_bound_of_a_lognormal_call_has_light_tails():
    """A hedge by the network alone gives a kurtosis in the hundreds, and a standard error that cannot be trusted."""
    option = Option("call", spot=1, strike=1, rate=0, dividend=0.02, volatility=0.25, maturity=2, dates=100)
    policy, draws = NetworkPolicy(train(option, rng(), steps=2000)), rng()
    assert stats.kurtosis(np.concatenate([policy.bounds(draws, 1024)[:, 1] for _ in range(16)])) < 20


def test_a_price_that_no_path_reaches_is_flagged():
    result = price(Option("put", **PUT | {"spot": 4000}), "lsm", paths=1000, steps=1000, rng=rng())
    assert (result.lower, "too small" in result.note) == (0, True)


@pytest.mark.parametrize("basis", [*BASES, "linear+payoff"])
def test_a_max_call_is_bracketed_in_every_basis(basis):
    result = price(Option("max-call", assets=2, **MAX_CALL), basis=basis, paths=200_000, rng=rng())
    assert brackets(result, 13.9017)
    if basis == "ranked":
        assert result.upper / result.lower < 1.005


def test_a_poor_policy_has_a_wide_gap_that_reaches_the_price():
    """Fitted on too few paths for any rule, it waits for maturity, and so is worth the European put."""
    policy = LeastSquaresPolicy(Option("put", **PUT | {"dates": 5}), rng(), paths=1, basis="ranked+polynomial")
    policy.rule[0][1:5, -policy.rule[2] + 1] = np.inf
    payoffs, gaps = policy.payoffs(rng(), 200_000), policy.gaps(rng(), 4000, inner=256)
    put = oracles.Single(-1, 36, 40, 0.06, 0, 0.2, 1)
    assert payoffs.mean() == pytest.approx(oracles.bermudan(put, 1), abs=5 * stats.sem(payoffs))
    premium = oracles.bermudan(put, 5) - oracles.bermudan(put, 1)
    assert premium - 5 * stats.sem(gaps) < gaps.mean() < 2 * premium


@pytest.mark.parametrize("method", ["lsm", "sgdct"])
def test_more_paths_narrow_the_bracket(method):
    option, few = Option("put", **PUT), 10_000 if method == "lsm" else 2000
    steps = None if method == "lsm" else 1500
    rough, fine = (price(option, method, paths=paths, steps=steps, rng=rng()) for paths in (few, 25 * few))
    reach = [(each.upper + 2 * each.upper_se) - (each.lower - 2 * each.lower_se) for each in (rough, fine)]
    assert reach[1] < 0.7 * reach[0]


def test_the_result_does_not_depend_on_the_cores(monkeypatch):
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", cores)
        results.append(price(Option("max-call", assets=3, **MAX_CALL), paths=300_000, steps=20_000, rng=1))
    assert results[0] == results[1]


def test_the_method_is_chosen_and_named():
    few = {"steps": 100, "paths": 100}
    assert "method       lsm, on the basis ranked" in str(price(Option("max-call", assets=3, **MAX_CALL), **few))
    for payoff, method in [
        ("arithmetic-put", "sgdct"),
        ("max(x1 - x2, strike)", "sgdct"),
        ("strike - min(x1, x2)", "lsm"),
    ]:
        assert price(Option(payoff, assets=2, **PUT), **few).method == method


@pytest.mark.parametrize(("method", "basis"), [("sgdct", "linear"), ("sgdct", ""), ("lsm", "")])
def test_a_basis_is_used_or_refused(method, basis):
    with pytest.raises(InputError, match="basis"):
        price(Option("put", **PUT), method, basis=basis)


@pytest.mark.parametrize("basis", ["payoff", "ranked+polynomial"])
def test_a_fit_that_keeps_its_quotes_equals_one_that_computes_them_again(monkeypatch, basis):
    option = Option("max-call", assets=3, spot=100, strike=100, dividend=0.1, volatility=0.2, maturity=3, dates=5)
    keeping = LeastSquaresPolicy(option, np.random.default_rng(1), paths=2000, basis=basis)
    monkeypatch.setattr(least_squares, "_MOST_KEPT_PRICES", -1)
    computing = LeastSquaresPolicy(option, np.random.default_rng(1), paths=2000, basis=basis)
    np.testing.assert_array_equal(keeping.rule[0], computing.rule[0])
