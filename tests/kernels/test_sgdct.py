import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esseen.kernels import SGDCT, Euler, InputError, Model, models
from esseen.kernels.sgdct import OnlineSGDCT, PositiveCIR, Volatility, exact_ou, rate_conditions
from esseen.suites.sgdct.oracles import OrnsteinUhlenbeck

OU, RULE, DT = models.ornstein_uhlenbeck(0.5), {"theta0": 2.0, "c_alpha": 4, "c_0": 10}, 0.1
TIMES = DT * np.arange(41)


def rng():
    return np.random.default_rng(8)


@given(cuts=st.sets(st.integers(1, 40), max_size=4), update=st.sampled_from(["euler", "ito"]))
def test_observed_pieces_give_the_estimates_of_the_simulation(cuts, update):
    data, rule = exact_ou(1, 0.5, dt=DT, x0=1), RULE | {"update": update, "volatility": Volatility(1.0)}
    x, online = data(rng(), 300, TIMES), OnlineSGDCT(OU, dt=DT, **rule)
    pieces = np.hstack([online.feed(piece) for piece in np.split(x, sorted(cuts), axis=1)])
    np.testing.assert_array_equal(pieces, OnlineSGDCT(OU, dt=DT, **rule).feed(x))
    np.testing.assert_allclose(pieces, SGDCT(OU, data=data, **rule)(rng(), 300, TIMES), atol=1e-12)


def test_the_ito_update_on_ou_in_closed_form():
    x, theta = exact_ou(1, 0.5, dt=DT, x0=1)(rng(), 1, TIMES)[0], 2.0
    for t, before, after in zip(TIMES, x, x[1:], strict=False):
        a = 4 / (10 + t + DT / 2) / (2 * 0.25)
        theta = (theta * (1 - a * before**2 * DT) + a * (0.25 * DT - after**2 + before**2)) / (1 + a * after**2 * DT)
    assert OnlineSGDCT(OU, dt=DT, update="ito", **RULE).feed(x)[-1] == pytest.approx(theta)


def test_the_ito_update_has_order_one_for_a_drift_that_is_not_linear():
    model, finest = Model("-tanh(theta*x)"), 2**12
    x = Euler(model, theta=1, dt=1 / finest)(rng(), 256, np.arange(finest + 1) / finest)
    ends = [
        OnlineSGDCT(model, dt=1 / n, update="ito", theta0=0.5, c_alpha=1, c_0=1).feed(x[:, :: finest // n])[:, -1]
        for n in (16, 256, finest)
    ]
    assert np.abs(ends[0] - ends[2]).mean() / np.abs(ends[1] - ends[2]).mean() > 11


def test_theory_is_that_of_the_chain_or_of_the_diffusion():
    estimator, oracle = SGDCT(Model("-theta*x"), theta=1, dt=DT, **RULE), OrnsteinUhlenbeck()
    chain = estimator.theory()
    assert (chain.theta, chain.hessian, chain.variance) == pytest.approx((1, oracle.curvature, oracle.limit_variance))
    assert (chain.poisson, chain.best_c_alpha) == pytest.approx((0, 1 / oracle.curvature), abs=1e-6)
    assert estimator.theory(continuous=True).variance == pytest.approx(8 / 3)


def test_the_theory_of_a_wrong_models_chain():
    def theory(dt, **options):
        return SGDCT(Model("-theta*x"), data=Euler(Model("1 - x"), dt=dt), **RULE).theory(**options)

    assert theory(0.2).theta == pytest.approx(1 / 2.8)
    assert theory(0.002).poisson == pytest.approx(theory(0.2, continuous=True).poisson, abs=0.002)


@pytest.mark.parametrize(
    ("rate", "broken"),
    [
        ("4/(10 + t)", set()),
        ("1.5/(10 + t)", {"A10"}),
        ("0.9/(10 + t)", {"A10", "B5-B10"}),
        ("1/(1 + t)^0.75", {"A10"}),
        ("1/sqrt(1 + t)", {"A10", "B2"}),
        ("1/(1 + t)^2", {"A10", "B1", "B5-B10"}),
        ("1/((2 + t)*log(2 + t)^2)", {"A10", "B1", "B5-B10"}),
        ("0.1", {"A10", "B2", "B4", "B5-B10"}),
    ],
)
def test_rate_conditions(rate, broken):
    assert {name for name, holds in rate_conditions(rate, 0.5).items() if not holds} == broken


def test_estimates_that_break_come_with_advice():
    with pytest.warns(RuntimeWarning, match="finite at every state"):
        SGDCT(Model("-theta/x"), theta=1, dt=DT, **RULE)(rng(), 2, [1])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: SGDCT(OU, theta=1, dt=DT, theta0=1), "learning rate either"),
        (lambda: SGDCT(OU, theta=1, dt=DT, theta0=1, rate="1/t"), "finite and positive"),
        (lambda: SGDCT(OU, data=exact_ou(1, dt=DT), dt=DT, **RULE), "itself holds"),
        (
            lambda: SGDCT(OU, theta=1, dt=DT, theta0=1, c_alpha=0.5, c_0=1).theory().variance,
            "unless c_alpha exceeds 0.95",
        ),
        (lambda: SGDCT(Model("-(theta1 + theta2)*x"), theta=[1, 1], dt=DT, **RULE).theory(), "no strict minimum"),
        (lambda: SGDCT(Model(["-theta*x1", "-x2"]), theta=1, dt=DT, update="ito", **RULE), "one dimension"),
        (lambda: PositiveCIR(1, 1, 3, dt=DT), "Use ExactCIR"),
        (lambda: SGDCT(OU, theta=1, dt=DT, update="adams", **RULE), "update"),
        (lambda: OnlineSGDCT(OU, dt=DT, **RULE).feed([0, np.nan]), "finite numbers"),
        (lambda: OnlineSGDCT(OU, dt=DT, **RULE).standard_error(), "before 5 values"),
        (lambda: OnlineSGDCT(OU, dt=DT, update="euler", **RULE).standard_error(), "Only the default update"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(InputError, match=message):
        act()
