"""The command that runs one test again as its run did."""

import shlex
from dataclasses import replace
from pathlib import Path

from esseen.options import PYTEST_PREFIX, RunOptions, Use
from esseen.paths import relative
from esseen.results.gathering.entries import Rerun

# A folder of its own, so that a look at one test does not replace the report of them all.
_FOLDER = Path("esseen-rerun")


def rerun_command(selection: Rerun, options: RunOptions) -> str:
    """A command for the shell. It compares with the file that the run pinned to, and pins nothing."""
    baseline = options.baseline
    if not baseline and options.pin and options.pin.exists():
        baseline = options.pin
    again = replace(options, out=_FOLDER, baseline=Path(relative(baseline)) if baseline else None)
    if selection["by_pytest"]:
        words = ["python", "-m", "pytest", *selection["arguments"], *again.arguments(Use.RERUN, PYTEST_PREFIX)]
    else:
        words = ["esseen", "run", *selection["arguments"], *again.arguments(Use.RERUN, "--")]
    return shlex.join(words)
