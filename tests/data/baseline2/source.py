import numpy as np

from esseen import Study, checks


def fit(rng, count):
    alpha, beta = rng.standard_normal((2, count))
    return {"alpha": alpha, "beta": 3 * beta}


def walk(rng, x):
    return 0.5 * x + 0.75**0.5 * rng.standard_normal(len(x))


def test_named():
    study = Study.batched(fit, truth=0)
    assert checks.mean(study, at_most=1, max_replicates=1024)


def test_chain():
    study = Study.chain(walk, lambda rng, count: rng.standard_normal(count), steps=1, batched=True)
    assert checks.mean(study, at_most=1, max_replicates=1024)


def test_wide():
    Study.batched(lambda rng, count: rng.standard_normal((count, 101)), truth=np.zeros(101))
