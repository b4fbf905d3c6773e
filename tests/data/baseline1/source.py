import numpy as np

from esseen import Study, checks

SCALE = 1


def mean(rng, count, sizes):
    se = np.ones((count, 1)) / np.sqrt(sizes)
    return {"estimate": SCALE * se * rng.standard_normal((count, len(sizes))), "se": se}


def pair(rng, count):
    return rng.poisson(4, (count, 2))


def test_estimator():
    study = Study.batched(mean, sizes=[4, 16], truth=0)
    assert checks.mean(study, at_most=1, max_replicates=2048)


def test_sampler():
    study = Study.batched(pair, name="pair")
    assert checks.mean(study, at_most=5, max_replicates=1024)


def test_broken():
    study = Study.batched(lambda rng, count: np.full(count, np.nan))
    assert checks.mean(study, at_most=1, expect="broken")
