"""The strong orders of Euler's and Milstein's schemes under multiplicative noise."""

import itertools
from functools import partial
from typing import Any

import pytest

from esseen import Study, checks
from esseen.kernels import Euler, Milstein, Model
from esseen.suites.ergodic import oracles
from esseen.suites.profiles import sampled

STEPS = [32, 128, 512]
ABOUT: dict[str, Any] = {
    "statement": r"A scheme has strong order \(p\) if \(E|X^{(n)}_T - X_T|\) falls as \(n^{-p}\) with \(n\) steps.",
    "source": "Maruyama for the order 1/2, and Milstein for the order 1",
}
CASES = {
    "exact": (
        "against the exact geometric Brownian motion",
        Model("0.1*x", "0.5*x"),
        partial(oracles.geometric_brownian_end, 0.1, 0.5),
    ),
    "diagonal": (
        "in two coupled coordinates with a noise each",
        Model(["(x2 - x1)/4", "-sin(x1)/4"], ["1 + sin(x1)/2", "sqrt(1 + x2^2)/2"]),
        None,
    ),
    "correlated": (
        "for two prices with correlated noises",
        Model(["0.1*x1", "0.1*x2"], [["0.5*x1", "0"], ["0.3*x2", "0.4*x2"]]),
        None,
    ),
}
SCHEMES = {"euler": (Euler, 0.5), "milstein": (Milstein, 1.0)}
QUICK = [("euler", "exact"), ("milstein", "exact"), ("milstein", "correlated")]


@pytest.mark.parametrize(("name", "case"), sampled(itertools.product(SCHEMES, CASES), *QUICK))
def test_strong_order(name: str, case: str) -> None:
    """When the noise depends on the state, Euler's error falls as the root of the step, and Milstein's as the step."""
    scheme, order = SCHEMES[name]
    setting, model, exact = CASES[case]
    study = Study.coupled(scheme(model, x0=1.0), STEPS, exact=exact, reuse=True)
    for claimed in (0.5, 1.0):
        title = f"{scheme.__name__}'s scheme has strong order {claimed:g}, {setting}"
        assert checks.order(study, claimed, expect="pass" if claimed == order else "fail", title=title, **ABOUT)
