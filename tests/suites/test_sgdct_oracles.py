"""The oracles against each other and against closed forms, since the suite is only as right as they are."""

import math

import numpy as np
import pytest

from esseen.suites.sgdct.oracles import Location, OrnsteinUhlenbeck, WrongModel


def test_one_step_of_the_moment_recursion_in_closed_form():
    setting = OrnsteinUhlenbeck(theta=0.7, theta0=2.0, dt=0.2)
    alpha, h, y, dt = setting.c_alpha / setting.c_0, setting.curvature, 1.3, 0.2
    moments = setting.moments(dt)
    assert moments.mean == pytest.approx(0.7 + y * (1 - alpha * dt * h))
    assert moments.variance == pytest.approx(2 * (y * alpha * dt * h) ** 2 + alpha**2 * dt * h)


def test_the_exact_moments_approach_the_limits_of_the_theory():
    setting, t = OrnsteinUhlenbeck(), 800
    moments = setting.moments(t)
    assert (t + setting.c_0) * moments.variance == pytest.approx(setting.limit_variance, rel=0.01)
    shift = (moments.mean - setting.theta) * math.sqrt(t / setting.limit_variance)
    edgeworth = math.sqrt(t) * (shift - moments.skewness / 6) / math.sqrt(2 * math.pi)
    assert edgeworth == pytest.approx(setting.berry_esseen_constant, rel=0.01)


def test_the_location_recursion_approaches_the_continuous_solution():
    setting, tau = Location(k=0.75, sigma=0.5, dt=1e-4), 11
    moments = setting.moments(10)
    assert moments.mean == pytest.approx(tau**-0.75, rel=1e-3)
    assert moments.variance == pytest.approx(setting.limit_variance / tau * (1 - tau**-0.5), rel=1e-3)


def test_distances_and_their_rates_in_the_location_model():
    settings = [Location(k) for k in (0.75, 1, 1.25, 2)]
    near, far = (np.array([setting.continuous_distance(t) for setting in settings]) for t in (1e4, 1e6))
    assert near == pytest.approx([0.0377454, 0.00398941, 3.91361e-4, 1.23084e-5], rel=1e-4)
    assert np.log(far / near) / np.log(100) == pytest.approx([-0.25, -0.5, -0.75, -1], abs=0.004)
    moments = Location(0.75).moments(100)
    assert (moments.mean, moments.variance) == pytest.approx((0.0293283, 0.0100879), rel=1e-5)


def test_the_bias_and_skewness_of_the_base_setting():
    moments = OrnsteinUhlenbeck().moments(1600)
    assert (1600 * (moments.mean - 1), moments.skewness) == pytest.approx((7.198, 0.0413), rel=1e-3)


def test_a_wrong_linear_model_in_closed_form():
    wrong = WrongModel.of(lambda x: 1 - x)
    assert (wrong.theta, wrong.curvature, wrong.limit_variance(4 / 3)) == pytest.approx((1 / 3, 1.5, 8 / 27), rel=1e-4)
