"""Decide, with a known error rate, whether a stochastic estimator or sampler does what is claimed of it.

PYTEST_DONT_REWRITE
"""

import importlib
from typing import TYPE_CHECKING, Any

from esseen.context import profile, unrecorded
from esseen.errors import UsageError

if TYPE_CHECKING:
    from esseen import checks, intervals
    from esseen.studies.study import Study
    from esseen.verdicts.finding import Finding
    from esseen.verdicts.judging import judge
    from esseen.verdicts.measure import Look, Measure
    from esseen.verdicts.planning import replicates_needed, tolerance_reached

__all__ = [
    "Finding",
    "Look",
    "Measure",
    "Study",
    "UsageError",
    "checks",
    "intervals",
    "judge",
    "profile",
    "replicates_needed",
    "tolerance_reached",
    "unrecorded",
]

# Every pytest run on the machine imports this module, so NumPy and SciPy load only once one of these names is used.
_MODULES = {"checks", "intervals"}
_HOMES = {
    "Finding": "verdicts.finding",
    "Look": "verdicts.measure",
    "Measure": "verdicts.measure",
    "Study": "studies.study",
    "judge": "verdicts.judging",
    "replicates_needed": "verdicts.planning",
    "tolerance_reached": "verdicts.planning",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"esseen.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"esseen.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'esseen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
