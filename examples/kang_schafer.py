"""Kang and Schafer (2007): the mean of an outcome that is missing for half the sample. It keeps its replicates here.

Run it again with one more entry in METHODS, and only that one is drawn.
"""

import numpy as np
from scipy.special import expit

from esseen import Experiment, checks


def generate(rng, n, models):
    z = rng.standard_normal((4, n))
    y = 210 + [27.4, 13.7, 13.7, 13.7] @ z + rng.standard_normal(n)
    seen = rng.random(n) < expit([-1, 0.5, -0.25, -0.1] @ z)
    x = [np.exp(z[0] / 2), z[1] / (1 + np.exp(z[0])) + 10, (z[0] * z[2] / 25 + 0.6) ** 3, (z[1] + z[3] + 20) ** 2]
    return np.column_stack([np.ones(n), *(z if models == "right" else x)]), seen, y[seen]


def predicted(x, seen, y):
    return x @ np.linalg.lstsq(x[seen], y)[0]


def weights(x, seen):
    """One over the propensity of each respondent, from a logistic regression by Newton's method."""
    beta = np.zeros(x.shape[1])
    for _ in range(8):
        p = expit(x @ beta)
        beta += np.linalg.solve((x.T * p * (1 - p)) @ x, x.T @ (seen - p))
    return 1 / expit(x[seen] @ beta)


def regression(rng, data):
    return predicted(*data).mean()


def weighting(rng, data):
    x, seen, y = data
    return np.average(y, weights=weights(x, seen))


def doubly_robust(rng, data):
    x, seen, y = data
    fitted = predicted(x, seen, y)
    return fitted.mean() + np.average(y - fitted[seen], weights=weights(x, seen))


METHODS = {"OLS": regression, "IPW": weighting, "DR": doubly_robust}
factors = {"n": [200, 1000], "models": ["right", "wrong"]}
experiment = Experiment(generate, METHODS, factors, truth=210, name="kang-schafer", store="replicates")
performance = experiment.performance(replicates=1000)
performance.to_latex("kang_schafer.tex", measures=["bias", "rmse", "medae"], wide=True, mcse=False)
print(performance.to_markdown(measures=["bias", "rmse", "medae"], wide=True))
ols, ipw = (experiment.study(method, n=1000, models="wrong") for method in ("OLS", "IPW"))
print(checks.better(ols, than=ipw, measure="pitman"), checks.better(ols, than=ipw, measure="medae"), sep="\n")
