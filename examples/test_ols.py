"""Another library's estimator as the subject: the slope that statsmodels fits by least squares."""

import numpy as np
from statsmodels.regression.linear_model import OLS

from esseen import Study, checks

SLOPE, NOISE = 2.0, 0.5


def slope(rng, n):
    x = rng.standard_normal(n)
    y = 1 + SLOPE * x + NOISE * rng.standard_normal(n)
    fit = OLS(y, np.column_stack([np.ones(n), x]), hasconst=True).fit()
    return {"estimate": fit.params[1], "se": fit.bse[1]}


def test_ols_slope():
    """The least-squares slope has little bias and is near normal, and its standard error is honest."""
    study = Study(slope, sizes=[50, 200, 800], truth=SLOPE, reuse=True)
    assert checks.bias(study)
    assert checks.consistency(study)
    assert checks.rate(study, -0.5)
    assert checks.coverage(study, 0.95)
    assert checks.normality(
        study,
        variance=NOISE**2,
        statement=r"\(\sqrt{n}\,(\hat\beta - \beta) \to N(0, \sigma^2 / \mathrm{Var}\,x)\).",
    )
    assert checks.normality(study, variance=1.25 * NOISE**2, expect="fail")
