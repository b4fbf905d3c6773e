import math
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from esseen import Study, checks
from esseen.kernels import InputError, Model, draws, fractional
from esseen.kernels.fractional import Fundamental, Likelihood, Recursive
from esseen.kernels.fractional.covariance import autocovariance
from esseen.kernels.fractional.hurst import _variations_variance
from esseen.kernels.fractional.online import OnlineWhitener
from esseen.kernels.fractional.precision import Precision
from esseen.kernels.fractional.whitening import fgn_whitener
from esseen.suites.fractional import oracles

OU, EXP, TANH = Model("theta*x"), Model("-exp(theta)*x"), Model("-tanh(theta*x)")
NILE = Path(__file__).parents[3] / "shared/reference/nile_minima.csv"


def rng():
    return np.random.default_rng(5)


def root(hurst, n):
    return linalg.cholesky(linalg.toeplitz(oracles.fgn_autocovariance(n, hurst)), lower=True)


@pytest.mark.parametrize("hurst", [0.01, 0.3, 0.5, 0.99])
def test_the_autocovariance_keeps_its_digits_at_long_lags(hurst):
    lags = [0, 1, 2, 3, 100, 2**20]
    with mpmath.workprec(200):
        power = 2 * mpmath.mpf(hurst)
        exact = [float(((k + 1) ** power - 2 * k**power + abs(k - 1) ** power) / 2) for k in lags]
    np.testing.assert_allclose(autocovariance(hurst, 2**20 + 1)[lags], exact, rtol=1e-12)


@pytest.mark.parametrize("hurst", [0.1, 0.7])
@pytest.mark.parametrize("growth", [-0.1, -2.0])
def test_the_noise_of_an_exact_ou_step(hurst, growth):
    r, a = oracles.stationary_fou_autocovariance(np.abs(np.arange(-1, 7)), hurst, growth), math.exp(growth)
    np.testing.assert_allclose(
        autocovariance(hurst, 6, growth), (1 + a * a) * r[1:-1] - a * (r[:-2] + r[2:]), atol=1e-9
    )


@given(st.floats(0.02, 0.98), st.integers(1, 1100))
def test_whitening_is_the_inverse_cholesky_factor(hurst, n):
    x, whitener = rng().standard_normal((2, n)), fgn_whitener(hurst, n)
    np.testing.assert_allclose(whitener.whiten(x @ root(hurst, n).T), x, atol=1e-6)
    np.testing.assert_allclose(root(hurst, n) @ whitener.whiten(np.full(n, 3.0)), 3)
    np.testing.assert_allclose(whitener.colour(x), x @ root(hurst, n).T, atol=1e-6)


@pytest.mark.parametrize("hurst", [0.01, 0.99])
def test_a_million_points_at_the_ends_of_the_range(hurst):
    n = 2**20
    path = fractional.fbm(rng(), 1, n, hurst, horizon=1000)[0]
    for lag in (1, 32):
        second = path[2 * lag :] - 2 * path[lag:-lag] + path[: -2 * lag]
        assert np.mean(second**2) == pytest.approx((4 - 4**hurst) * (lag * 1000 / n) ** (2 * hurst), rel=0.06)


@pytest.mark.parametrize("n", [3000, 9000])
def test_long_whitening_solves_the_toeplitz_system(n):
    x = rng().standard_normal((2, n))
    white = fgn_whitener(0.85, 4 * n).whiten(x)
    np.testing.assert_allclose(
        white @ white.T, x @ linalg.solve_toeplitz(oracles.fgn_autocovariance(n, 0.85), x.T), 1e-5
    )


@pytest.mark.parametrize("hurst", [0.01, 0.7, 0.99])
@pytest.mark.parametrize("n", [2, 3, 512, 513, 1100, 1600])
def test_the_precision_is_the_inverse_covariance(hurst, n):
    """The oracle's autocovariance loses too many digits at long lags for an inverse at H = 0.99."""
    x, precision = rng().standard_normal((2, n)) + np.array([[100], [0]]), Precision(hurst, n)
    lower = linalg.cholesky(linalg.toeplitz(autocovariance(hurst, n)), lower=True)
    solved = linalg.cho_solve((lower, True), x.T).T
    np.testing.assert_allclose(precision.solve(x), solved, atol=1e-7 * np.abs(solved).max())
    np.testing.assert_allclose(precision.products(x), x @ solved.T, rtol=1e-6)
    assert precision.log_spread == pytest.approx(np.log(np.diag(lower)).sum())


@given(st.sampled_from([0.02, 0.3, 0.98]), st.integers(0, 3000), st.sets(st.integers(1, 5999), max_size=12))
def test_online_whitening_gives_the_innovations_of_the_whole(hurst, past, cuts):
    x = rng().standard_normal((2, past + 6000))
    online = OnlineWhitener(hurst, x[:, :past])
    parts = [online.whiten(piece) for piece in np.split(x[:, past:], sorted(cuts), axis=1)]
    np.testing.assert_allclose(np.hstack(parts), fgn_whitener(hurst, x.shape[1]).whiten(x)[:, past:], atol=1e-10)


def test_the_two_paths_of_one_fft_are_independent():
    pairs = Study.batched(lambda rng, count: fractional.fgn(rng, 2 * count, 2, 0.8).reshape(count, 4))
    assert checks.covariance(pairs, np.kron(np.eye(2), linalg.toeplitz(oracles.fgn_autocovariance(2, 0.8))))


def test_euler_follows_its_recursion():
    model, dt = Model("-sin(theta*x) + t", "s", constants={"s": 2}), 0.1
    paths, noise = (
        fractional.euler(rng(), 300, 9, 0.3, model=model, theta=3, dt=dt, x0=1),
        fractional.fgn(rng(), 300, 9, 0.3, dt=dt),
    )
    np.testing.assert_allclose(
        np.diff(paths), (dt * np.arange(9) - np.sin(3 * paths[:, :-1])) * dt + 2 * noise, atol=1e-14
    )
    assert (paths[:, 0] == 1).all()


@pytest.mark.parametrize("hurst", [0.3, 0.7])
def test_the_martingales_variance_tends_to_the_continuous_one(hurst):
    assert Fundamental(hurst, 3 / 1024, 1024).v[-1] == pytest.approx(oracles.martingale_variance(3, hurst), rel=3e-4)


DRIFTS = {
    "theta*x": (lambda theta, x, t: theta * x, -1, None),
    "-exp(theta)*x": (lambda theta, x, t: -np.exp(theta) * x, 0, None),
    "(theta*cos(t) - 1)^2 - x*sqrt(theta)": (
        lambda theta, x, t: (theta * np.cos(t) - 1) ** 2 - x * np.sqrt(theta),
        2,
        None,
    ),
    "-tanh(theta*x) + sin(theta + t)": (lambda theta, x, t: -np.tanh(theta * x) + np.sin(theta + t), 1, (0.25, 3)),
}


def dense_likelihood(drift, x, dt, hurst, sigma, n=None):
    n = n or len(x) - 1
    whiten = linalg.solve_triangular(root(hurst, n), np.eye(n), lower=True) / (sigma * dt**hurst)
    y = whiten @ np.diff(x)[:n]

    def g(theta):
        return whiten @ drift(theta, x[:n], dt * np.arange(n)) * dt

    return g, y, lambda theta: g(theta) @ (y - g(theta) / 2)


@pytest.mark.parametrize("formula", DRIFTS)
def test_the_mle_maximises_the_dense_likelihood(formula):
    drift, truth, bounds = DRIFTS[formula]
    model, dt = Model(formula, "0.5"), 0.1
    x = fractional.euler(rng(), 1, 600, 0.7, model=model, theta=truth, dt=dt)[0]
    g, _, log_likelihood = dense_likelihood(drift, x, dt, 0.7, 0.5)
    best = optimize.minimize_scalar(lambda theta: -log_likelihood(theta), bracket=(truth, truth + 0.01)).x
    likelihood = Likelihood(model, 0.7, dt, bounds=bounds)
    fit = likelihood.mle(x, debias=False)
    assert (fit.value, fit.outcome) == (pytest.approx(best, abs=1e-6), "ok")
    assert fit.se == pytest.approx(2e-5 / np.linalg.norm(g(best + 1e-5) - g(best - 1e-5)), rel=1e-5)
    assert likelihood.log_density(x, truth) == pytest.approx(log_likelihood(truth))
    assert likelihood.likelihood_ratio(x, truth) == pytest.approx(
        2 * (log_likelihood(best) - log_likelihood(truth)), abs=1e-6
    )


@pytest.mark.parametrize("formula", DRIFTS)
def test_one_step_of_the_evolution_equation(formula):
    drift, truth, bounds = DRIFTS[formula]
    model, dt, h = Model(formula), 0.1, 2e-3
    x = fractional.euler(rng(), 1, 301, 0.3, model=model, theta=truth, dt=dt)[0]
    (g, y, _), before = dense_likelihood(drift, x, dt, 0.3, 1), dense_likelihood(drift, x, dt, 0.3, 1, 300)[2]

    def derivatives(function):
        offsets = h * np.arange(-3, 4)
        return np.polyfit(offsets, [function(truth + offset) for offset in offsets], 6)[::-1][:4] * [1, 1, 2, 6]

    (_, u, r, s), (value, slope, bend, _) = derivatives(before), derivatives(lambda theta: g(theta)[-1])
    e = y[-1] - value
    step = (slope * e + (s * slope**2 / (2 * r * r) - slope * bend / r) * e * e + (1 - math.exp(-0.07)) * u) / r
    run = Recursive(Likelihood(model, 0.3, dt, bounds=bounds), "evolution", start_time=30, start=truth, alpha=0.7).feed(
        x
    )
    assert run.times == pytest.approx([30, 30.1])
    assert (run.score[0], run.estimate[1]) == pytest.approx((u, truth - step), abs=1e-5)


@pytest.mark.parametrize("method", ["evolution", "switching", "newton", "gradient"])
@given(cuts=st.sets(st.integers(1, 400), max_size=4), interpolated=st.booleans())
def test_pieces_give_the_result_of_one_piece(method, cuts, interpolated):
    likelihood = Likelihood(TANH, 0.7, 0.5, bounds=(0.25, 3)) if interpolated else Likelihood(EXP, 0.7, 0.5)
    x = fractional.euler(rng(), 3, 400, 0.7, model=TANH, theta=1, dt=0.5)
    whole, recursive = (
        Recursive(likelihood, method, start_time=100).feed(x),
        Recursive(likelihood, method, start_time=100),
    )
    parts = [recursive.feed(piece) for piece in np.split(x, sorted(cuts), axis=1)]
    np.testing.assert_allclose(np.hstack([part.estimate for part in parts]), whole.estimate, atol=1e-9)
    np.testing.assert_allclose(np.hstack([part.times for part in parts]), whole.times)
    np.testing.assert_array_equal([parts[-1].outcome, parts[-1].switches], [whole.outcome, whole.switches])


def test_failures_are_named_and_counted():
    growing = np.linspace(1, 5, 50)
    both = np.stack([growing, growing[::-1]])
    fit = Likelihood(EXP, 0.5, 0.1).mle(both)
    assert fit.counts == {"no finite maximum": 1, "ok": 1}
    assert np.isnan([fit.value[0], fit.se[0], *[end[0] for end in fit.interval()]]).all()
    assert Likelihood(OU, 0.5, 0.1, bounds=(-2, -1)).mle(growing).outcome == "maximum at a bound"
    assert Likelihood(OU, 0.5, 0.1).mle((-1.0) ** np.arange(50)).outcome == "reverts too fast for this dt"

    def outcome(method, likelihood, **options):
        run = Recursive(likelihood, method, start_time=2, **options).feed(growing[::-1] if options else growing)
        assert np.isnan(run.estimate[-1])
        return run.outcome

    assert outcome("evolution", Likelihood(EXP, 0.5, 0.1)) == "no MLE to start from"
    assert outcome("evolution", Likelihood(EXP, 0.5, 0.1), start=-9) == "maximum lost"
    assert outcome("gradient", Likelihood(OU, 0.5, 0.1, bounds=(1, 3)), start=2) == "left the bounds"
    assert outcome("gradient", Likelihood(EXP, 0.5, 0.1), start=400) == "exploded"
    assert fractional.whittle(np.ones(99)).outcome == fractional.quadratic_variations(growing**2).outcome != "ok"


def test_the_step_bias_is_removed_for_rough_noise_too():
    """At H = 0.1 and this step the plain estimate is 5.6% too small, of which the logarithm alone would remove 1.2%."""
    model, x = Model("-2*theta*x"), fractional.fou(rng(), 128, 2**15, 0.1, theta=-1, dt=0.025)
    assert Likelihood(model, 0.1, 0.025).mle(x, debias=False).value.mean() == pytest.approx(0.5 * 0.944, abs=0.013)
    assert Likelihood(model, 0.1, 0.025).mle(x).value.mean() == pytest.approx(0.5, abs=0.015)
    assert Likelihood(model, 0.1, 0.1).mle(x[:, ::4]).counts == {"reverts too fast for this dt": 128}


def test_the_variance_of_quadratic_variations():
    assert _variations_variance()([0.3, 0.5, 0.7, 0.9]) == pytest.approx([2.07, 1.82, 1.56, 1.30], abs=0.01)


@pytest.mark.skipif(not NILE.exists(), reason="the Nile data are not distributed with esseen")
def test_whittle_on_the_nile_minima():
    assert fractional.whittle(np.loadtxt(NILE, delimiter=",", skiprows=1)[:, 1]).value == pytest.approx(
        0.837, abs=0.005
    )


def test_the_joint_fit_maximises_the_dense_likelihood_in_any_units():
    x, n = fractional.euler(rng(), 1, 400, 0.3, model=OU, theta=-1, dt=0.1)[0], 400

    def profile(hurst):
        lower = root(hurst, n)
        y, column = linalg.solve_triangular(lower, np.column_stack([np.diff(x), 0.1 * x[:-1]]), lower=True).T
        theta = column @ y / (column @ column)
        spread = np.sqrt(np.mean((y - theta * column) ** 2))
        return n * np.log(spread) + np.log(np.diag(lower)).sum(), theta, spread / 0.1**hurst

    hurst = optimize.minimize_scalar(lambda h: profile(h)[0], bounds=(0.05, 0.95), options={"xatol": 1e-7}).x
    fit = fractional.fit(OU, 1e6 * x, 0.1, debias=False)
    assert (fit.hurst.value, fit.theta.value, fit.sigma.value / 1e6) == pytest.approx(
        (hurst, *profile(hurst)[1:]), rel=1e-4
    )
    assert fit.theta.se > fit.theta_given_hurst.se


@pytest.mark.parametrize("field", ["hurst", "sigma"])
def test_intervals_for_hurst_and_sigma_cover(field):
    def estimate(rng, count):
        return getattr(
            fractional.fit(OU, fractional.fou(rng, count, 512, 0.6, theta=-1, dt=0.2, sigma=3), 0.2), field
        ).for_study()

    assert checks.coverage(Study.batched(estimate, truth={"hurst": 0.6, "sigma": 3}[field]), 0.8, tolerance=0.4)


X = np.sin(np.arange(40.0))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: fractional.fgn(rng(), 1, 8, 1.0), "hurst must lie in"),
        (lambda: fractional.fgn(rng(), 1, 8, 0.5, method="fft"), "Unknown method"),
        (lambda: fractional.fgn(rng(), 1, 10**5, 0.5, method="cholesky"), "up to 8,192 steps"),
        (lambda: fractional.fgn(rng(), 10**7, 10**4, 0.5), "Draw fewer"),
        (lambda: fractional.stationary(rng(), 1, [1, 0.9, 0.1]), "no circulant embedding"),
        (lambda: fractional.euler(rng(), 1, 8, 0.5, model=Model("-x", "x"), dt=1), "constant diffusion"),
        (lambda: Likelihood(TANH, 0.7, 0.1), "Give bounds="),
        (lambda: Likelihood(TANH, 0.7, 0.1, bounds=(-50, 50)).mle(X), "do not resolve"),
        (lambda: Likelihood(Model("-x"), 0.7, 0.1), "1 to 8 parameters"),
        (lambda: Likelihood(OU, 0.7, 0.1).mle([0, 1, np.nan, 2, 3, 4]), r"first at index \[2\]"),
        (lambda: Likelihood(OU, 0.7, 0.1).mle(X[:, None]), "shape"),
        (lambda: Recursive(Likelihood(OU, 0.7, 0.1), "evolution", start_time=0), "start_time must be a positive"),
        (lambda: Fundamental(0.7, 0.1, 10).semimartingale(X), "11 values"),
        (lambda: fractional.integral("x", X, 0.7, 0.1, "ito"), "Unknown kind"),
    ],
)
def test_bad_input_names_its_cause(act, message):
    with pytest.raises(InputError, match=message):
        act()


@pytest.mark.parametrize("n", [64, 128, 168, 1000, 1320, 2**15, 3**10])
def test_each_pair_of_circulant_paths_is_one_transform_of_the_draws(n):
    noise = draws(rng(), 4 * n, 2).T.copy().view(np.complex128)
    paths = np.fft.fft(noise)[:, :n] / np.sqrt(2 * n)
    expected = [paths[0].real, paths[0].imag, paths[1].real]
    np.testing.assert_allclose(fractional.fgn(rng(), 3, n, 0.5), expected, atol=1e-10)


def test_a_stationary_series_takes_one_value_past_half_the_transform():
    covariance = 0.5 ** np.arange(129)
    noise = draws(rng(), 512, 1).T.copy().view(np.complex128)[0]
    eigenvalues = np.fft.fft(np.concatenate([covariance, covariance[-2:0:-1]])).real
    expected = np.fft.fft(noise * np.sqrt(eigenvalues / 256))[:129].real
    np.testing.assert_allclose(fractional.stationary(rng(), 1, covariance)[0], expected, atol=1e-12)
