"""On observed data the online estimate has the right limit, and its standard error covers or is withheld."""

import math
import warnings

import numpy as np
import pytest
from scipy import linalg, stats

from esseen.kernels import Model
from esseen.kernels.sgdct import OnlineSGDCT, Volatility

OU = Model("-theta*x")
ROTATION = Model(["-theta1*x1 - theta2*x2", "theta2*x1 - theta1*x2"])
RULE = {"theta0": 2.0, "c_alpha": 4, "c_0": 10}


def linear(matrix, dt, n, count=300):
    """Exact stationary paths of dX = matrix X dt + dW."""
    rng, matrix = np.random.default_rng(0), np.atleast_2d(matrix).astype(float)
    move = linalg.expm(matrix * dt)
    law = linalg.solve_continuous_lyapunov(matrix, -np.eye(len(matrix)))
    x = rng.standard_normal((n, count, len(matrix))) @ linalg.cholesky(law - move @ law @ move.T)
    x[0] = rng.standard_normal((count, len(matrix))) @ linalg.cholesky(law)
    for step in range(1, n):
        x[step] += x[step - 1] @ move.T
    return x[..., 0].T if len(matrix) == 1 else x.transpose(1, 0, 2)


def finely(drift, dt, n, count=300, parts=10):
    """Paths of dX = drift(X) dt + dW, by Heun's scheme at a finer step."""
    rng, x, step = np.random.default_rng(0), np.zeros((n, count)), dt / parts
    for row in range(1, n):
        state = x[row - 1]
        for shock in math.sqrt(step) * rng.standard_normal((parts, count)):
            slope = drift(state)
            state = state + step * (slope + drift(state + step * slope + shock)) / 2 + shock
        x[row] = state
    return x.T


def fitted(model, x, dt, **rule):
    """The last estimates and their standard errors, which may be NaN."""
    online = OnlineSGDCT(model, dt=dt, **rule)
    estimates = online.feed(x)[:, -1]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return estimates, online.standard_error()


def covers(estimates, errors, truth):
    """Whether at most 5% are withheld, and the misses are as few as at 95%."""
    misses = (np.abs(estimates - truth) > 1.96 * errors).sum(axis=0)
    return np.isnan(errors).mean() <= 0.05 and np.all(misses <= stats.binom.isf(1e-4, len(errors), 0.05))


def test_the_default_tends_to_the_truth_where_eulers_update_does_not():
    x = linear(-1, 0.2, 20_000, count=100)
    # The mean of 100 has an sd of 0.003, and a bias of 8/t = 0.002.
    assert fitted(OU, x, 0.2, **RULE)[0].mean() == pytest.approx(1, abs=0.012)
    euler = OnlineSGDCT(OU, dt=0.2, update="euler", **RULE).feed(x)[:, -1]
    assert euler.mean() == pytest.approx(-math.expm1(-0.2) / 0.2, abs=0.012)


def test_the_standard_error_is_that_of_the_limit_law():
    estimates, errors = fitted(OU, linear(-1, 0.2, 5000), 0.2, **RULE)
    assert covers(estimates, errors, 1)
    assert np.median(errors) == pytest.approx(math.sqrt(8 / 3 / 1010), rel=0.12)


def test_a_rotation_is_fitted_where_eulers_update_is_far_off():
    x, rule = linear([[-1, -2], [2, -1]], 0.2, 3000), {"theta0": [2, 1], "c_alpha": 2, "c_0": 10}
    estimates, errors = fitted(ROTATION, x, 0.2, **rule)
    assert covers(estimates, errors, [1, 2])
    assert errors.max() < 0.1
    assert not covers(OnlineSGDCT(ROTATION, dt=0.2, update="euler", **rule).feed(x)[:, -1], errors, [1, 2])


@pytest.mark.parametrize(
    ("formula", "drift", "dt", "c_alpha"),
    [
        ("-x - theta*max(x, 0)", lambda x: -x - np.maximum(x, 0), 0.2, 15),
        ("-theta*sign(x)", lambda x: -np.sign(x), 0.05, 2),
    ],
    ids=["kink", "jump"],
)
def test_a_drift_need_not_be_smooth(formula, drift, dt, c_alpha):
    assert covers(*fitted(Model(formula), finely(drift, dt, 3000), dt, **RULE | {"c_alpha": c_alpha}), 1)


def test_a_drift_may_depend_on_time():
    t = 0.2 * np.arange(3000)
    x = linear(-1, 0.2, len(t)) + 3 * (np.sin(t) - np.cos(t)) / 2
    assert covers(*fitted(Model("theta*sin(t) - x"), x, 0.2, **RULE), 3)


def test_the_noise_level_is_learnt_and_need_not_be_known():
    x, rule = 0.5 * linear(-1, 0.2, 4000), {"theta0": 2, "c_alpha": 16, "c_0": 20}
    estimates, errors = fitted(OU, x, 0.2, volatility=Volatility(1.0), **rule)
    assert covers(estimates, errors, [1, 0.25])
    assert errors[:, 1].max() < 0.015


@pytest.mark.parametrize(
    "rule", [{"theta0": 1.2, "c_alpha": 0.9, "c_0": 1}, {"theta0": 2, "rate": "0.1"}], ids=["k below 1/2", "constant"]
)
def test_the_rate_need_not_give_the_usual_limit_law(rule):
    assert covers(*fitted(OU, linear(-1, 0.2, 10_000, count=150), 0.2, **rule), 1)


def test_the_bias_of_a_short_series_is_included():
    x = linear(-1, 0.2, 500)
    estimates, errors = fitted(Model("theta1 - theta2*x"), x, 0.2, **RULE | {"theta0": [0.5, 2]})
    assert estimates[:, 1].mean() - 1 > estimates[:, 1].std()
    assert covers(estimates, errors, [0, 1])


@pytest.mark.parametrize(
    ("model", "matrix", "dt", "rule", "reason"),
    [
        (OU, -1, 0.2, RULE | {"c_alpha": 0.3}, "not forgotten theta0"),
        (OU, -1, 0.2, {"theta0": 20, "c_alpha": 1.5, "c_0": 10}, "not forgotten theta0"),
        (Model("-(theta1 + theta2)*x"), -1, 0.2, RULE | {"theta0": [1, 0]}, "tell the parameters apart"),
        (OU, -1, 5.0, RULE | {"c_0": 100}, "step is too long"),
        (ROTATION, [[-1, -5], [5, -1]], 0.2, RULE | {"theta0": [1, 5]}, "step is too long"),
    ],
    ids=["small rate", "far start", "redundant", "long step", "fast rotation"],
)
def test_a_void_standard_error_is_withheld_with_the_reason(model, matrix, dt, rule, reason):
    online = OnlineSGDCT(model, dt=dt, **rule)
    online.feed(linear(matrix, dt, 3000, count=100))
    with pytest.warns(RuntimeWarning, match="no standard error") as caught:
        errors = online.standard_error()
    assert any(reason in str(each.message) for each in caught)
    assert np.isnan(errors).mean() > 0.9


def test_a_rate_that_served_only_where_the_drift_was_steep_gives_no_standard_error():
    x, model = finely(lambda x: -np.tanh(2 * x), 0.2, 4000, count=100, parts=4), Model("-tanh(theta*x)")
    assert np.isnan(fitted(model, x, 0.2, theta0=0.1, c_alpha=10, c_0=50)[1]).mean() > 0.9
    gentle = finely(lambda x: -np.tanh(x), 0.2, 4000, count=100, parts=4)
    assert covers(*fitted(model, gentle, 0.2, theta0=0.1, c_alpha=20, c_0=50), 1)


def test_a_rate_that_remembers_less_than_one_reversion_gives_no_standard_error():
    online = OnlineSGDCT(Model("theta1 - theta2*x"), dt=0.01, theta0=[0, 1], rate="4")
    online.feed(linear(-1, 0.01, 3000))
    with pytest.warns(RuntimeWarning, match="no standard error") as caught:
        errors = online.standard_error()
    assert any("too short a time" in str(each.message) for each in caught)
    assert np.isnan(errors).mean() > 0.9


def test_a_broken_estimate_has_no_standard_error():
    online = OnlineSGDCT(Model("-theta/x"), dt=0.2, **RULE)
    with pytest.warns(RuntimeWarning, match="finite at every state"):
        online.feed(np.arange(10))
    with pytest.warns(RuntimeWarning, match="NaN or infinite"):
        assert np.isnan(online.standard_error())


def test_pieces_give_exactly_the_result_of_one():
    x = linear(-1, 0.2, 1000, count=3)
    whole, pieces, alone = (OnlineSGDCT(OU, dt=0.2, **RULE) for _ in range(3))
    estimates = whole.feed(x)
    fed = [pieces.feed(piece) for piece in np.split(x, [1, 3, 4, 5, 7, 400], axis=1)]
    np.testing.assert_array_equal(np.hstack(fed), estimates)
    np.testing.assert_array_equal(pieces.standard_error(), whole.standard_error())
    np.testing.assert_array_equal(alone.feed(x[2]), estimates[2])
    assert alone.standard_error() == whole.standard_error()[2]
