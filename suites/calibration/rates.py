"""Counts the wrong verdicts of a check over many runs, and claims that they are rarer than its raised alpha."""

from collections.abc import Callable, Collection

import numpy as np

from esseen import Finding, Study, checks, unrecorded
from esseen.suites.profiles import by_profile

ALPHA = 0.1
HAIR = 1e-9
RIGHT, WRONG_PASS, WRONG_FAIL = 0, 1, 2
# A pass needs 163 runs even if none is wrong. A control is wrong in most runs, so a few refute it.
_FEWEST_RUNS = {"pass": 168, "fail": 32}


def mistake(verdict_at: Callable[[float], str], discrepancy: float) -> int:
    """A hair inside the discrepancy a pass is wrong, and a hair outside a fail is."""
    with unrecorded():
        verdict = verdict_at(discrepancy * (1 - HAIR))
        if verdict == "fail" and verdict_at(discrepancy * (1 + HAIR)) == "fail":
            return WRONG_FAIL
    return WRONG_PASS if verdict == "pass" else RIGHT


def claim_rates(
    subject: Callable[[np.random.Generator], int],
    about: str,
    expect: str = "pass",
    verdicts: Collection[str] = ("pass", "fail"),
) -> list[Finding]:
    runs = Study(subject, settings={"alpha of the check under test": ALPHA}, reuse=True)
    return [
        checks.probability(
            runs,
            at_most=ALPHA,
            event=wrong.__eq__,
            first_look=by_profile(quick=_FEWEST_RUNS[expect], thorough=2048),
            max_replicates=2**14,
            expect=expect,
            label=f"wrong-{verdict}",
            title=f"A wrong {verdict} is rarer than alpha: {about}",
        )
        for verdict, wrong in [("pass", np.float64(WRONG_PASS)), ("fail", np.float64(WRONG_FAIL))]
        if verdict in verdicts
    ]
