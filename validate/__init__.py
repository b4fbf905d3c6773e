"""Decide, with a known error rate, whether a stochastic estimator or sampler does what is claimed of it.

PYTEST_DONT_REWRITE
"""

import importlib
from typing import TYPE_CHECKING, Any

from esseen.errors import UsageError
from esseen.plugin.state import unrecorded
from esseen.studies.settings import RunSettings, profile

if TYPE_CHECKING:
    from esseen import checks, intervals
    from esseen.assessing.assessment import assess
    from esseen.checks.judging.finding import Finding
    from esseen.checks.own import judge
    from esseen.checks.planner import replicates_needed, tolerance_reached
    from esseen.experiments.experiment import Experiment
    from esseen.fitting import fit
    from esseen.performance.table import Performance
    from esseen.reporting import report
    from esseen.stats.figure import Figure
    from esseen.stats.measure import Look, Measure
    from esseen.studies.ranges import Range
    from esseen.studies.study import Study

__all__ = [
    "Experiment",
    "Figure",
    "Finding",
    "Look",
    "Measure",
    "Performance",
    "Range",
    "RunSettings",
    "Study",
    "UsageError",
    "assess",
    "checks",
    "fit",
    "intervals",
    "judge",
    "profile",
    "replicates_needed",
    "report",
    "tolerance_reached",
    "unrecorded",
]

# Every pytest run on the machine imports this module, so NumPy and SciPy load only once one of these names is used.
_MODULES = {"checks", "intervals"}
_HOMES = {
    "Experiment": "experiments.experiment",
    "Figure": "stats.figure",
    "Finding": "checks.judging.finding",
    "Look": "stats.measure",
    "Measure": "stats.measure",
    "Performance": "performance.table",
    "Range": "studies.ranges",
    "Study": "studies.study",
    "assess": "assessing.assessment",
    "fit": "fitting",
    "judge": "checks.own",
    "replicates_needed": "checks.planner",
    "report": "reporting",
    "tolerance_reached": "checks.planner",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"esseen.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"esseen.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'esseen' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
