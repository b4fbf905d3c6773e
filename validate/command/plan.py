"""`esseen plan`: what each claim of some tests costs, and the --replicates that fits a budget."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from esseen.command.invocations import invocations
from esseen.command.options import INTERRUPTED
from esseen.command.progress import Display
from esseen.command.run import follow, why_no_claim
from esseen.errors import UsageError
from esseen.options import RunOptions, Use
from esseen.results.gathering.runs import Run
from esseen.results.outputs.console import plain
from esseen.results.resuming.checkpoint import Checkpoint
from esseen.stats.budget import (
    UNKNOWN_REPLICATES,
    PlannedClaim,
    effort_that_fits,
    least_effort,
    replicates_of,
    seconds_of,
)
from esseen.stats.sentences import duration, rounded_up

# Of the budget, for a pace that was measured briefly, and for claims that take more than the median.
_SPARE = 0.15


def plan(options: RunOptions, budget: float | None) -> int:
    """Run the tests with every check only timed. The status is 1 if a test broke, or if no effort fits."""
    console = Console(highlight=False)
    run = _timed_run(options, console)
    if run.interrupted:
        return INTERRUPTED
    for each in run.problems:
        console.print(
            plain(f"{each['test']} broke, so its later claims are left out: {each['words']}", "red"), soft_wrap=True
        )
    claims = [claim for claim, _ in run.planned]
    if not claims:
        raise UsageError(
            "No check that draws replicates was reached." if run.problems or run.entries else why_no_claim(run)
        )
    # Imports, compiling, pilot runs and whatever else the tests do.
    fixed = max(time.time() - run.started - sum(seconds for _, seconds in run.planned), 0.0)
    room = (budget or 0) * (1 - _SPARE) - fixed
    full = fixed + seconds_of(claims, None)
    is_over_budget = bool(budget) and full - fixed > room
    effort = effort_that_fits(claims, room) if is_over_budget else None
    console.print(_table(claims, effort))
    if any(claim["usual"] is None for claim in claims):
        console.print(f"? The cost depends on the subject. {UNKNOWN_REPLICATES:,} replicates are assumed.")
    lines = [f"At full tolerance it takes about {duration(full)} on one core, of which {duration(fixed)} are set-up."]
    if effort:
        lines.append(f"With --replicates {effort} it takes about {duration(fixed + seconds_of(claims, effort))}.")
    elif budget and not is_over_budget:
        lines.append(f"That fits {budget:g} s, so it needs no --replicates.")
    elif budget:
        least = int(rounded_up(least_effort(claims)))
        seconds = duration(fixed + seconds_of(claims, least))
        lines.append(
            f"No effort fits {budget:g} s with room to spare. The least, --replicates {least}, takes about {seconds}."
        )
    console.print(plain("\n".join(lines), "bold"), soft_wrap=True)
    return int(bool(run.problems) or (is_over_budget and not effort))


def _timed_run(given: RunOptions, console: Console) -> Run:
    """Run the tests in a temporary folder, with only those options that a plan obeys."""
    with tempfile.TemporaryDirectory(prefix="esseen-") as scratch:
        # One worker, so that the tests do not slow each other.
        options = RunOptions(**given.values(Use.PLAN), out=Path(scratch), plan=True, workers=1)
        run = Run(options, time.time())
        checkpoint = Checkpoint.of_new_run(options)
        display = Display(console, run)
        with display.live():
            for invocation in invocations(options):
                if not run.interrupted:
                    follow(invocation, checkpoint, run, display)
    return run


def _table(claims: Sequence[PlannedClaim], effort: int | None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("claim", overflow="fold")
    headings = ["ms each", "replicates", "seconds"]
    if effort:
        headings.append(f"at {effort}")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for claim in sorted(claims, key=lambda claim: -seconds_of([claim], None)):
        pace = 1000 * sum(draws["seconds"] for draws in claim["draws"].values())
        seconds = [f"{seconds_of([claim], each):,.1f}" for each in dict.fromkeys([None, effort])]
        count = f"{rounded_up(replicates_of(claim, None)):,.0f}" if claim["usual"] else "?"
        table.add_row(plain(claim["claim"]), f"{pace:.3f}", count, *seconds)
    return table
