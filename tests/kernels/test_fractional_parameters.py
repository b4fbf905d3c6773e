"""Fractional drifts with several parameters, against the likelihood written with a dense Cholesky factor."""

import itertools
import math

import numpy as np
import pytest
from scipy import linalg, optimize, signal

from esseen.kernels import InputError, Model, fractional
from esseen.kernels.fractional import Likelihood, Recursive
from esseen.kernels.fractional.covariance import autocovariance
from esseen.suites.fractional import oracles

LEVEL, DT = Model("theta1*(theta2 - x)"), 0.1
DRIFTS = {
    "theta1*(theta2 - x)": (lambda a, x, t: a[0] * (a[1] - x), [1, 2], None),
    "theta1 - theta2*x + theta3*sin(t)": (lambda a, x, t: a[0] - a[1] * x + a[2] * np.sin(t), [1, 2, -1], None),
    "exp(theta1)*(theta2^3 - x) + theta1*theta2*cos(t)": (
        lambda a, x, t: np.exp(a[0]) * (a[1] ** 3 - x) + a[0] * a[1] * np.cos(t),
        [0.5, 1.2],
        None,
    ),
    "theta1^2*tanh(theta2 - x) + theta3*cos(t)": (
        lambda a, x, t: a[0] ** 2 * np.tanh(a[1] - x) + a[2] * np.cos(t),
        [1.5, 1, 0.3],
        {"theta1": (0, 5), "theta2": (-1, 3)},
    ),
}


def rng():
    return np.random.default_rng(5)


def whitened(drift, x, hurst):
    """y, and g as a function of theta."""
    n = len(x) - 1
    root = linalg.cholesky(linalg.toeplitz(oracles.fgn_autocovariance(n, hurst)), lower=True) * DT**hurst
    whiten = linalg.solve_triangular(root, np.eye(n), lower=True)
    return whiten @ np.diff(x), lambda theta: whiten @ drift(theta, x[:-1], DT * np.arange(n)) * DT


def derivative(function, h=3e-3):
    """To fourth order, with the parameter on a new first axis."""
    weights = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}
    return lambda at: np.array(
        [sum(w * function(at + k * h * e) for k, w in weights.items()) / h for e in np.eye(len(at))]
    )


@pytest.mark.parametrize("formula", DRIFTS)
def test_the_mle_and_its_information(formula):
    drift, truth, bounds = DRIFTS[formula]
    x = fractional.euler(rng(), 2, 600, 0.7, model=Model(formula), theta=truth, dt=DT)
    y, g = whitened(drift, x[1], 0.7)
    best = optimize.least_squares(lambda theta: y - g(theta), truth, xtol=1e-14, ftol=1e-14, jac="3-point")
    likelihood = Likelihood(Model(formula), 0.7, DT, bounds=bounds)
    fit, both = likelihood.mle(x[1], debias=False), likelihood.mle(x, debias=False)
    assert (fit.value, fit.outcome) == (pytest.approx(best.x, abs=1e-5), "ok")
    np.testing.assert_allclose(fit.information, best.jac.T @ best.jac, rtol=1e-4)
    np.testing.assert_allclose(fit.se**2, np.diag(np.linalg.inv(best.jac.T @ best.jac)), rtol=1e-4)
    np.testing.assert_allclose(both.information[1], fit.information, rtol=1e-5)
    named = dict(zip(Model(formula).parameters, truth, strict=True))
    assert likelihood.log_density(x[1], named) == pytest.approx(g(truth) @ (y - g(truth) / 2))
    assert likelihood.likelihood_ratio(x, truth)[1] == pytest.approx(np.sum((y - g(truth)) ** 2) - 2 * best.cost, 1e-5)


@pytest.mark.parametrize(
    ("speed", "level", "sigma"), [(1e-5, 3e4, 1), (-0.002, -5, 1), (3e3, 1e-6, 1e-5), (1, 1e3, 0.1)]
)
@pytest.mark.parametrize("formula", ["theta1*(theta2 - x)", "(theta2 - x)/theta1"])
def test_the_search_needs_no_start_in_any_units(formula, speed, level, sigma):
    dt = 0.01 / abs(speed)
    x = level + fractional.fou(rng(), 50, 400, 0.5, theta=-speed, dt=dt, sigma=sigma)
    slopes, intercepts = np.transpose([np.polyfit(path[:-1] - level, np.diff(path) / dt, 1) for path in x])
    fit = Likelihood(Model(formula, sigma), 0.5, dt).mle(x, debias=False)
    expected = np.column_stack([-1 / slopes if "/" in formula else -slopes, level - intercepts / slopes])
    assert (np.abs(fit.value - expected) < 1e-3 * fit.se).all()


@pytest.mark.parametrize("formula", DRIFTS)
@pytest.mark.parametrize("method", ["evolution", "newton", "gradient"])
def test_one_step_of_each_recursion(formula, method):
    drift, truth, bounds = DRIFTS[formula]
    x, truth = fractional.euler(rng(), 1, 901, 0.3, model=Model(formula), theta=truth, dt=DT)[0], np.array(truth, float)
    y, g = whitened(drift, x, 0.3)
    score = derivative(lambda theta: g(theta)[:-1] @ (y - g(theta) / 2)[:-1])
    u, r, s = score(truth), derivative(score)(truth), derivative(derivative(score))(truth)
    slopes, bend, e = derivative(g)(truth), derivative(derivative(g))(truth)[..., -1], (y - g(truth))[-1]
    v = np.linalg.solve(r, slopes[:, -1])
    step = {
        "evolution": -np.linalg.solve(r, slopes[:, -1] * e + (s @ v @ v / 2 - bend @ v) * e**2 - math.expm1(-0.07) * u),
        "newton": np.linalg.solve(np.eye(len(u)) + slopes @ slopes.T, slopes[:, -1] * e),
        "gradient": u * DT / 90,
    }[method]
    likelihood, alpha = Likelihood(Model(formula), 0.3, DT, bounds=bounds), 0.7 * (method == "evolution")
    run = Recursive(likelihood, method, start_time=90, start=truth, alpha=alpha).feed(x)
    np.testing.assert_allclose(run.score[0], u, atol=1e-4)
    np.testing.assert_allclose(run.information[0], slopes[:, :-1] @ slopes[:, :-1].T, rtol=1e-4)
    np.testing.assert_allclose(run.estimate[1] - truth, step, rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("formula", ["theta1*(theta2 - x)", "theta1^2*tanh(theta2 - x) + theta3*cos(t)"])
@pytest.mark.parametrize("method", ["evolution", "switching"])
def test_pieces_give_the_result_of_one_piece(formula, method):
    _, truth, bounds = DRIFTS[formula]
    x = fractional.euler(rng(), 19, 2500, 0.3, model=Model(formula), theta=truth, dt=DT)
    likelihood = Likelihood(Model(formula), 0.3, DT, bounds=bounds)
    whole, online = (Recursive(likelihood, method, start_time=150, start=truth) for _ in range(2))
    parts = [online.feed(piece) for piece in np.split(x, [1, 2, 700, 1500, 1501, 1502, 2049], axis=1)]
    run = whole.feed(x)
    assert (run.outcome == "ok").any()
    for field in ("estimate", "score", "information"):
        np.testing.assert_allclose(np.hstack([getattr(part, field) for part in parts]), getattr(run, field), atol=1e-7)


def test_a_refused_piece_changes_nothing():
    likelihood = Likelihood(Model("-sin(theta*x)"), 0.7, DT, bounds=(0.25, 4))
    x = fractional.fou(rng(), 1, 900, 0.7, theta=-1, dt=DT)[0]
    whole, online = (Recursive(likelihood, "newton", start_time=20, start=1) for _ in range(2))
    online.feed(x[:600])
    for piece, message in [(np.full(3, 200.0), "do not resolve"), (np.zeros(2**21), "Start anew")]:
        with pytest.raises(InputError, match=message):
            online.feed(piece)
    assert online.feed(x[600:]).estimate[-1] == pytest.approx(whole.feed(x).estimate[-1])


def test_the_step_bias_is_removed_alike_in_any_names():
    """At H = 1/2 the exact likelihood is that of an autoregression, whose root is exp(-speed dt)."""
    x = 3 + fractional.fou(rng(), 1, 2000, 0.5, theta=-1, dt=0.4)[0]
    root, intercept = np.polyfit(x[:-1], x[1:], 1)
    speed, level = -math.log(root) / 0.4, intercept / (1 - root)
    fit = Likelihood(LEVEL, 0.5, 0.4).mle(x)
    assert fit.value == pytest.approx([speed, level], rel=1e-4)
    errors = [math.sqrt((root**-2 - 1) / 2000) / 0.4, 1 / (speed * math.sqrt(800))]
    assert fit.se == pytest.approx(errors, rel=0.05)
    for formula, values, jacobian in [
        ("theta1 - theta2*x", [speed * level, speed], [[level, speed], [1, 0]]),
        ("(theta2 - x)/theta1", [1 / speed, level], [[-(speed**-2), 0], [0, 1]]),
    ]:
        other = Likelihood(Model(formula), 0.5, 0.4).mle(x)
        assert other.value == pytest.approx(values, rel=1e-4)
        np.testing.assert_allclose(other.covariance, jacobian @ fit.covariance @ np.transpose(jacobian), rtol=1e-3)


@pytest.mark.parametrize("formula", list(DRIFTS)[1:])
def test_other_drifts_leave_trapezoid_residuals_orthogonal_to_their_slopes(formula):
    """At H = 1/2 the swings within a step add next to nothing."""
    drift, truth, bounds = DRIFTS[formula]
    n, model, dt = 1200, Model(formula), DT / 2
    x, t = fractional.euler(rng(), 1, 8 * n, 0.5, model=model, theta=truth, dt=dt / 8)[0, ::8], dt * np.arange(n + 1)

    def residuals(theta):
        f = drift(theta, x, t)
        return np.diff(x) - (f[1:] + f[:-1]) * dt / 2

    likelihood = Likelihood(model, 0.5, dt, bounds=bounds)
    fit, euler = likelihood.mle(x), likelihood.mle(x, debias=False)
    slopes = optimize.approx_fprime(euler.value, lambda theta: drift(theta, x, t)[:-1], 1e-6)
    expected = optimize.fsolve(lambda theta: slopes.T @ residuals(theta), euler.value)
    assert np.abs((fit.value - expected) / fit.se).max() < 0.03 < np.abs((euler.value - expected) / fit.se).max()


def test_the_correction_frees_sigma_too_and_refuses_a_step_that_is_too_long():
    model, x = Model("-exp(theta)*x"), fractional.fou(rng(), 32, 4000, 0.5, theta=-1, dt=0.2, sigma=3)
    for debias, sigma, speed in [(True, 3, 1), (False, 3 * math.exp(-0.1), -math.expm1(-0.2) / 0.2)]:
        fit = fractional.fit(model, x, 0.2, debias=debias)
        assert fit.sigma.value.mean() == pytest.approx(sigma, rel=0.025)
        assert np.exp(fit.theta.value.mean()) == pytest.approx(speed, rel=0.05)
    rough = fractional.fou(rng(), 4, 4000, 0.1, theta=-1, dt=0.2)
    assert Likelihood(model, 0.1, 0.2).mle(rough).counts == {"reverts too fast for this dt": 4}


@pytest.mark.parametrize(("hurst", "dt"), [(0.2, 0.1), (0.3, 0.25), (0.7, 0.4)])
def test_the_error_of_the_level_includes_what_sampling_adds(hurst, dt):
    """Against the variance of the same weighted sum of exact steps. Sampling adds over a third to it at H = 0.2."""
    n, kept = 2000, math.exp(-dt)
    weights = linalg.solve_toeplitz(oracles.fgn_autocovariance(n, hurst), np.ones(n))
    x = fractional.fou(rng(), 64, n, hurst, theta=-1, dt=dt)
    likelihood = Likelihood(LEVEL, hurst, dt)
    pull = likelihood.mle(x, debias=False).value[:, 0].mean() * dt
    # The level is weights . (x[1:] - (1 - pull) x[:-1]) / (pull sum weights), written in the noise of the steps.
    on_values = weights - (1 - pull) * np.append(weights[1:], 0)
    on_noise = signal.lfilter([1], [1, -kept], on_values[::-1])[::-1] / (pull * weights.sum())
    variance = on_noise @ linalg.matmul_toeplitz(autocovariance(hurst, n, -dt), on_noise) * dt ** (2 * hurst)
    assert likelihood.mle(x).se[:, 1].mean() == pytest.approx(math.sqrt(variance), rel=0.03)
    assert fractional.fit(LEVEL, 50 * x, dt).theta_given_hurst.se[:, 1].mean() == pytest.approx(
        50 * variance**0.5, 0.12
    )


def test_the_joint_fit_maximises_the_dense_likelihood():
    x, n = fractional.euler(rng(), 1, 400, 0.7, model=LEVEL, theta=[1, 2], dt=DT)[0], 400

    def profile(hurst):
        lower = linalg.cholesky(linalg.toeplitz(oracles.fgn_autocovariance(n, hurst)), lower=True)
        data = linalg.solve_triangular(lower, np.column_stack([np.full(n, DT), -DT * x[:-1], np.diff(x)]), lower=True)
        (inflow, speed), (squares,), *_ = np.linalg.lstsq(data[:, :2], data[:, 2])
        slopes = data[:, :2] @ [[inflow / speed, speed], [1, 0]]
        objective = n * np.log(squares) / 2 + np.log(np.diag(lower)).sum()
        return objective, np.array([speed, inflow / speed]), squares / n * np.linalg.inv(slopes.T @ slopes)

    hurst = optimize.minimize_scalar(lambda h: profile(h)[0], bounds=(0.05, 0.95), options={"xatol": 1e-7}).x
    fit, (_, theta, given) = fractional.fit(LEVEL, x, DT, debias=False), profile(hurst)
    assert [fit.hurst.value, *fit.theta.value] == pytest.approx([hurst, *theta], rel=1e-4)
    np.testing.assert_allclose(fit.theta_given_hurst.covariance, given, rtol=1e-3)
    slope = (profile(hurst + 1e-4)[1] - profile(hurst - 1e-4)[1]) / 2e-4
    np.testing.assert_allclose(fit.theta.covariance, given + np.outer(slope, slope) * fit.hurst.se**2, rtol=1e-2)


def test_failures_are_named():
    x, growing = 2 + fractional.fou(rng(), 1, 500, 0.5, theta=-1, dt=DT)[0], np.exp(np.linspace(0, 2, 50))
    for formula, bounds, path, outcome in [
        ("theta1*(theta2 - x)", {"theta2": (5, 6)}, x, "maximum at a bound"),
        ("theta1*(theta2 - x)", [(3, 9), (0, 6)], x, "maximum at a bound"),
        ("theta1*(theta2 - x)", [(0.01, 9), (0, 6)], x, "ok"),
        ("theta1*x + theta2*x", None, x, "the parameters cannot be told apart"),
        ("theta1 - exp(theta2)*x", None, growing, "no finite maximum"),
    ]:
        fit = Likelihood(Model(formula), 0.5, DT, bounds=bounds).mle(path)
        assert (fit.outcome, np.isnan(fit.information).all()) == (outcome, outcome != "ok")
    for constant, method in itertools.product([0, 1], ["joint", "variations"]):
        assert fractional.fit(LEVEL, np.full(50, constant), DT, method=method).theta.outcome != "ok"


X = np.sin(np.arange(40.0))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Likelihood(Model("theta1*theta2*x"), 0.7, DT), "No data can tell"),
        (lambda: Likelihood(Model("theta1*x", parameters=["theta1", "b"]), 0.7, DT), "does not depend on b"),
        (lambda: Likelihood(Model("theta1*tanh(theta2*x)"), 0.7, DT), r"bounds=\{'theta2': \(low, high\)\}"),
        (lambda: Likelihood(Model("tanh(theta1 - theta2*x)"), 0.7, DT), "at most one parameter"),
        (lambda: Likelihood(LEVEL, 0.7, DT, bounds=(0, 1)), r"some of \(theta1, theta2\)"),
        (lambda: Likelihood(LEVEL, 0.7, DT, bounds={"speed": (0, 1)}), r"some of \(theta1, theta2\)"),
        (lambda: Likelihood(LEVEL, 0.7, DT).log_density(X, 1), r"a list of \(theta1, theta2\)"),
        (lambda: Recursive(Likelihood(LEVEL, 0.7, DT), "newton", start_time=1, start=[1, 2, 3]).feed(X), "start must"),
        (lambda: Recursive(Likelihood(LEVEL, 0.7, DT), "newton", start_time=1e-12), "at least dt"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(InputError, match=message):
        act()
