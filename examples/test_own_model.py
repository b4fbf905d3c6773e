"""From the formulas of your own diffusion to findings on SGDCT: consistency, the CLT and the Berry-Esseen rate."""

from esseen import Study, checks
from esseen.kernels import SGDCT, Model


def test_own_model():
    """SGDCT on a drift that saturates, with a noise that depends on the state."""
    model = Model(drift="-theta*tanh(x)", diffusion="sqrt(1 + cos(x)/4)")
    estimator = SGDCT(model, theta=1.0, theta0=2.0, c_alpha=6, c_0=10, dt=0.2)
    theory = estimator.theory()
    study = Study.batched(estimator, sizes=[50, 200, 800], truth=theory.theta)
    assert checks.consistency(study)
    assert checks.normality(study, theory.variance, tolerance=0.1, reason="The bias of order 1/t has not faded yet.")
    assert checks.berry_esseen(study, theory.variance)
