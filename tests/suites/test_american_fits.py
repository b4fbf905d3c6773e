"""The American suite's claims are true, and its controls false, however lucky or unlucky a fit is."""

import numpy as np
import pytest

from esseen.kernels.american import LeastSquaresPolicy, NetworkPolicy, train
from esseen.suites.american import oracles
from esseen.suites.american.problems import basket, in_most_fits, put, regret


def untrained(option, rng):
    return NetworkPolicy(train(option, rng, steps=1))


def starved(option, rng):
    return LeastSquaresPolicy(option, rng, paths=32, basis="linear")


@pytest.mark.parametrize("fit", [untrained, starved])
@pytest.mark.parametrize("problem", [put, lambda: basket("bachelier", 20, dates=6, dividend=0.2)])
def test_the_value_of_a_poor_policy_and_its_regret_add_up_to_the_price(fit, problem):
    rng = np.random.default_rng(0)
    option, oracle = problem()
    policy = fit(option, rng)
    paid = policy.payoffs(rng, 2**14)
    lost = regret(policy, oracle, rng, 2**14)
    error = np.sqrt((paid.var() + lost.var()) / 2**14)
    assert lost.mean() > 5 * error
    assert paid.mean() + lost.mean() == pytest.approx(oracles.bermudan(oracle, option.dates), abs=5 * error)


@pytest.mark.parametrize(("lucky", "verdict"), [(0.15, "fail"), (0.85, "pass")])
def test_a_minority_of_fits_decides_no_claim(lucky, verdict):
    def error(rng):
        return rng.random() / lucky

    assert {in_most_fits(error, 1, {}).verdict for _ in range(100)} == {verdict}
