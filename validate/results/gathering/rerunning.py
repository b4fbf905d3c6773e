"""The command that runs one test again as its run did."""

import shlex

from esseen.options import RunOptions
from esseen.paths import relative
from esseen.results.gathering.events import Rerun

# A folder of its own, so that a look at one test does not replace the report of them all.
_FOLDER = "esseen-rerun"


def rerun_command(selection: Rerun, settings: RunOptions) -> str:
    baseline = settings.baseline or (settings.pin if settings.pin and settings.pin.exists() else None)
    options = {
        "seed": settings.seed,
        "profile": settings.profile if settings.profile != RunOptions.profile else None,
        "replicates": settings.replicates,
        "time-limit": settings.time_limit,
        "baseline": baseline and relative(baseline),
        "out": _FOLDER,
    }
    start, prefix = (["python", "-m", "pytest"], "--esseen-") if selection["by_pytest"] else (["esseen", "run"], "--")
    given = [f"{prefix}{name}={value}" for name, value in options.items() if value is not None]
    return shlex.join([*start, *selection["arguments"], *given])
