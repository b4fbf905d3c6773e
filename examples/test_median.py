"""The sample median of normal data. Run it with `esseen run examples/test_median.py`, or with plain pytest."""

import numpy as np

from esseen import Study, checks


def median(rng, n):
    return np.median(rng.standard_normal(n))


def test_median():
    """The median is consistent, converges at the usual rate, and is normal with variance pi/2."""
    study = Study(median, sizes=[65, 257, 1025], truth=0.0, reuse=True)
    assert checks.consistency(study)
    assert checks.rate(study, -0.5)
    assert checks.normality(study, variance=np.pi / 2)
    assert checks.rate(study, -1.0, expect="fail")  # A negative control: the check can tell a wrong rate.
