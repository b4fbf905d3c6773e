"""Which update suits which data (OU model)."""

import math
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.random import Generator

from esseen import Study, checks
from esseen.kernels import SGDCT, Euler, models
from esseen.kernels.sgdct import OnlineSGDCT, exact_ou
from esseen.suites.profiles import by_profile

OU = models.ornstein_uhlenbeck()
RULE: dict[str, Any] = {"theta0": 1.0, "c_alpha": 4, "c_0": 10}
SOURCE = "Derived in this project, after the remark that opens section 3 of Bishwal"


@pytest.mark.parametrize("update", ["euler", "ito"])
@pytest.mark.parametrize("data", ["euler", "exact"])
def test_limits(data: str, update: str) -> None:
    """Each update is consistent on its own kind of data, and has a known bias on the other."""
    dt = 0.5 if update == "ito" else 0.1
    sampler = Euler(OU, theta=1, dt=dt) if data == "euler" else exact_ou(1, dt=dt)
    limit = {("exact", "euler"): -math.expm1(-dt) / dt, ("euler", "ito"): 1 - dt / 2}.get((data, update), 1.0)
    study = Study.batched(SGDCT(OU, data=sampler, update=update, **RULE), [1600], limit, reuse=True)
    about: dict[str, Any] = {"tolerance": 0.015, "reason": "A bias of about 8/t remains.", "source": SOURCE}
    assert checks.mean(study, at_least=limit, at_most=limit, title=f"The limit is {limit:.5g}", **about)
    if limit != 1:
        assert checks.mean(study, at_least=1, at_most=1, expect="fail", title="The limit is the true value", **about)
    if (data, update) == ("exact", "ito"):
        variance = 8 / 3 * dt / math.tanh(dt)
        assert checks.variance(
            study,
            variance / 1610,
            title=f"The limit variance is {variance:.3f}, the diffusion's times dt coth(dt)",
            source=SOURCE,
        )


def test_strong_order() -> None:
    """On one path from continuous time, the Euler update has strong order 1/2 and the Ito update order 1."""
    # A strong order is that of the step, at any fixed horizon.
    horizon, finest = by_profile(quick=2, thorough=8), 512
    sampler = exact_ou(1, dt=1 / finest)
    rules = {
        (update, n): partial(OnlineSGDCT, OU, dt=1 / n, update=update, **RULE)
        for update in ("euler", "ito")
        for n in (16, 64, finest)
    }

    def errors(update: str, rng: Generator, count: int, sizes: Any) -> Any:
        x = sampler(rng, count, np.arange(horizon * finest + 1) / finest)
        reference = rules["ito", finest]().feed(x)[:, -1]
        return np.column_stack([rules[update, n]().feed(x[:, :: finest // n])[:, -1] - reference for n in sizes])

    euler, ito = (Study.batched(partial(errors, update), [16, 64], 0.0, reuse=True) for update in ("euler", "ito"))
    about: dict[str, Any] = {
        "tolerance": 0.15,
        "reason": "The next order adds about 0.05 at these steps.",
        "source": SOURCE,
    }
    assert checks.order(euler, 0.5, title="The Euler update has order 1/2", **about)
    assert checks.order(ito, 1.0, title="The Ito update has order 1", **about)
    assert checks.order(euler, 1.0, expect="fail", title="The Euler update has order 1", **about)
