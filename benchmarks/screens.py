"""How often the screens stop independent replicates, and what share of a check's time they take."""

import time
from collections.abc import Callable
from typing import Any
from unittest import mock

from scipy import stats

from esseen import Finding, Study, checks
from esseen.studies.replicates.sources import SubjectSource
from esseen.studies.screens import screening

SEEDS, ROUNDS = 1000, 20
LAWS: dict[str, Callable[..., Any]] = {
    "normal": lambda rng, count=None: rng.standard_normal(count),
    "Poisson": lambda rng, count=None: rng.poisson(2, count),
    "0/1": lambda rng, count=None: rng.random(count) < 0.1,
    "Cauchy": lambda rng, count=None: rng.standard_cauchy(count),
}


def batched(draw: Callable[..., Any]) -> Study:
    return Study.batched(draw, truth=0.0, parallel=False)


CHECKS: dict[str, Callable[[], Finding]] = {
    "bias, a mean of 30 in each call": lambda: checks.bias(
        Study(lambda rng: rng.standard_normal(30).mean(), truth=0.0, parallel=False)
    ),
    "bias, one draw in each call": lambda: checks.bias(Study(LAWS["normal"], truth=0.0, parallel=False)),
    "bias, batched means of 30": lambda: checks.bias(batched(lambda rng, n: rng.standard_normal((n, 30)).mean(1))),
    "bias, batched draws": lambda: checks.bias(batched(LAWS["normal"])),
    "distribution, batched draws": lambda: checks.distribution(batched(LAWS["normal"]), stats.norm()),
    "bias, batched draws of 20 components": lambda: checks.bias(batched(lambda rng, n: rng.standard_normal((n, 20)))),
}


def false_alarms(make: Callable[..., Study], draw: Callable[..., Any]) -> tuple[int, int]:
    """The seeds on which a check was stopped, and those on which its verdict waited for another look."""
    findings = [
        checks.probability(make(draw, seed=seed), at_most=0.9, event=lambda x: x > 2, first_look=4096)
        for seed in range(SEEDS)
    ]
    return sum(not finding for finding in findings), sum(finding.replicates > 4096 for finding in findings)


def added_share(check: Callable[[], Finding]) -> float:
    """The time in the test of independence and in replays, over that of all the rest."""
    spent = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal spent
            started = time.process_time()
            result = function(*arguments)
            spent += time.process_time() - started
            return result

        return call

    with (
        mock.patch.object(screening, "dependence", timed(screening.dependence)),
        mock.patch.object(SubjectSource, "_repeats", timed(SubjectSource._repeats)),
    ):
        started = time.process_time()
        for _ in range(ROUNDS):
            check()
        return spent / (time.process_time() - started - spent)


def main() -> None:
    for name, check in CHECKS.items():
        print(f"{name}: the screens add {added_share(check):.1%}")
    for name, draw in LAWS.items():
        for kind, make in [("plain", Study), ("batched", Study.batched)]:
            stopped, waited = false_alarms(make, draw)
            print(f"{name}, {kind}: of {SEEDS} seeds, {stopped} stopped and {waited} took another look")


if __name__ == "__main__":
    main()
