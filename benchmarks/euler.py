"""One Euler step on OU, noise included, against Diffrax in its fastest form for a fixed step."""

from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import lineax
import numpy as np
from table import compare

from esseen.kernels import Euler, Model

PATHS, STEPS = 4096, 2000
DT, THETA, START = 0.001, 1.0, 2.0


@jax.jit
def peer(key: jax.Array) -> jax.Array:
    """All paths as one diagonal system, on a Brownian path that draws each increment afresh and stores nothing."""
    noise = diffrax.UnsafeBrownianPath((PATHS,), key)
    terms = diffrax.MultiTerm(
        diffrax.ODETerm(lambda t, x, _: -THETA * x),
        diffrax.ControlTerm(lambda t, x, _: lineax.DiagonalLinearOperator(jnp.ones_like(x)), noise),
    )
    start, adjoint = jnp.full(PATHS, START), diffrax.ForwardMode()
    return diffrax.diffeqsolve(terms, diffrax.Euler(), 0, STEPS * DT, DT, start, adjoint=adjoint).ys


def main() -> None:
    sampler = Euler(Model("-theta*x"), theta=THETA, x0=START, dt=DT)
    ours = partial(sampler, np.random.default_rng(0), PATHS, [STEPS * DT])
    peers = {"Diffrax": lambda: np.asarray(peer(jax.random.key(0)))}
    compare("Euler step, OU", ours, peers, units=PATHS * STEPS, target=10)
