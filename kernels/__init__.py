"""Samplers and estimators on vectorised Numba kernels. Arrays in, arrays out."""

# The folder also imports as plain `kernels` from a checkout, and a cache written under that name breaks later runs.
if __name__ != "esseen.kernels":
    raise ImportError("Import this package as esseen.kernels.")

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from esseen.kernels import american, ergodic, fractional, models, sgdct
    from esseen.kernels.ergodic import long_run_mean
    from esseen.kernels.errors import InputError
    from esseen.kernels.euler import Euler, Milstein, Sampler
    from esseen.kernels.model import Model
    from esseen.kernels.noise import draws
    from esseen.kernels.schemes import Scheme
    from esseen.kernels.sgdct import SGDCT

__all__ = [
    "SGDCT",
    "Euler",
    "InputError",
    "Milstein",
    "Model",
    "Sampler",
    "Scheme",
    "american",
    "draws",
    "ergodic",
    "fractional",
    "long_run_mean",
    "models",
    "sgdct",
]

# Each family loads on first use, since SymPy and the parts of SciPy that the others need take a second to import.
_MODULES = {"american", "ergodic", "fractional", "models", "sgdct"}
_HOMES = {
    "SGDCT": "sgdct",
    "Euler": "euler",
    "InputError": "errors",
    "Milstein": "euler",
    "Model": "model",
    "Sampler": "euler",
    "Scheme": "schemes",
    "draws": "noise",
    "long_run_mean": "ergodic",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
