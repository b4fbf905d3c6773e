"""The options that every check takes, and the schedule of looks that follows from them."""

import math
from typing import TypedDict

from esseen.arguments import fraction, number, one_of, whole_number
from esseen.checks.judging.finding import EXPECTATIONS
from esseen.errors import UsageError
from esseen.stats.planning import Cost
from esseen.stats.sentences import rounded_up
from esseen.stats.stopping import (
    ALPHA,
    FINISHED_LEAD_LEVEL,
    RARE_EVENT,
    RARE_RUN,
    SMALL_FIRST_LOOK,
    Schedule,
    StoppingRule,
    around_effort,
    spaced,
)
from esseen.studies.settings import Identity, Recorder, RunSettings
from esseen.studies.study import Study


class Description(TypedDict, total=False):
    """Options that name and explain a claim.

    Attributes:
        label: The last part of the claim's id. By default an ordinal.
        expect: The outcome that makes the finding true: "pass" (default), "fail", "inconclusive" or "broken".
        known: Marks a known bug, as in "issue 7". Its refutation is listed as one, and does not fail the run. A pass
            does. For a bug that breaks replicates, give `expect="broken"` too.
        title: The claim's heading in the report. By default the check words it.
        statement: The theorem or promise under test, for the report. LaTeX stands between \\( and \\).
        source: Where the statement comes from.
        reason: Why the tolerance is what it is.
    """

    label: str | None
    expect: str
    known: str
    title: str
    statement: str
    source: str
    reason: str


class Options(Description, total=False):
    """Options of every check that draws replicates.

    Attributes:
        at: The size to judge, by default the largest. For a check across sizes, the largest to use.
        alpha: The probability of a wrong pass or a wrong fail.
        replicates: A fixed effort. A claim passes at the tolerance that these certify, unless they point outside the
            asked limits. Then more are drawn, until it is refuted or they no longer do.
        max_replicates: Where an undecided check ends as inconclusive.
        first_look: Replicates at the first look: 1024, or 64 for laws and under a time limit. If given, no verdict
            waits for more.
        time_limit: Seconds after which an undecided check ends as inconclusive.
    """

    at: float | None
    alpha: float
    replicates: int | None
    max_replicates: int | None
    first_look: int | None
    time_limit: float | None


class Heading(TypedDict):
    """The fields of a finding that are known before anything is drawn."""

    study: str
    check: str
    label: str
    expected: str
    known: str
    title: str
    statement: str
    source: str
    reason: str


def describe(check: str, identity: Identity, recorder: Recorder, options: Description, allowed: type) -> Heading:
    """The heading of a claim's finding. Each of the options must be a key of the `allowed` type."""
    for name in options:
        if name not in allowed.__annotations__:
            shared = ", ".join(["tolerance", *allowed.__annotations__])
            raise UsageError(f"{check} has no option {name!r}. Beside its own arguments it takes {shared}.")
    label = options.get("label")
    return Heading(
        study=identity.name,
        check=check,
        label=recorder.label(identity, check) if label is None else str(label),
        expected=expectation_of(options),
        known=options.get("known") or "",
        title=str(options.get("title", "")),
        statement=str(options.get("statement", "")),
        source=str(options.get("source", "")),
        reason=str(options.get("reason", "")),
    )


def expectation_of(options: Description) -> str:
    """The outcome that makes a claim's finding true."""
    known = options.get("known")
    if not isinstance(known, str | None):
        raise UsageError(f"known must be a text that names the bug, such as 'issue 7', not {known!r}.")
    expected = one_of("expect", options.get("expect", "fail" if known else "pass"), EXPECTATIONS)
    if known and expected == "pass":
        raise UsageError("known= marks a claim that does not pass. Leave out either it or expect='pass'.")
    return expected


def schedule_of(options: Options, study: Study, cost: Cost, rule: StoppingRule | None, results: int | None) -> Schedule:
    """The looks of a claim. `results` is the number of finished ones, if it can draw no more."""
    alpha = fraction("alpha", options.get("alpha", ALPHA))
    most = _count(options, "max_replicates")
    effort = effort_of(options, study.run)
    if results is not None:
        # The one look has all of alpha, and no slack for the approximation in an interval. So a pass gets half.
        lead_level = FINISHED_LEAD_LEVEL / study.kind.claims_in_run
        return Schedule(alpha, {results: alpha}, effort=effort and results, pass_share=0.5, lead_level=lead_level)
    if effort and effort < cost.least_effort(alpha):
        raise UsageError(
            f"A fixed effort of {effort:,} replicates is too small for this check to certify anything. "
            f"Give it {rounded_up(cost.least_effort(alpha)):,.0f} or more."
        )
    time_limit = time_limit_of(options, study.run)
    asked_first = _count(options, "first_look")
    first = asked_first or (SMALL_FIRST_LOOK if time_limit else cost.first_look)
    last = most or max(cost.cap, first)
    if rule:
        levels = rule(alpha, first, effort or last)
    elif effort:
        levels = around_effort(alpha, first, effort, cost.usual(alpha), last)
    else:
        levels = spaced(alpha, first, last, cost.usual(alpha), window=cost.window)
    if math.fsum(levels.values()) > alpha * (1 + 1e-9):
        raise UsageError(f"The looks of the stopping rule spend more than alpha, {alpha:g}. Lower their levels.")
    effort = effort and min(effort, max(levels))
    rare_event = RARE_RUN if study.kind.gives_runs else RARE_EVENT
    return Schedule(alpha, levels, time_limit or math.inf, not asked_first, effort, rare_event=rare_event)


def _count(options: Options, name: str) -> int | None:
    """The option of this name, which is a number of replicates if it is given."""
    value = options.get(name)
    return None if value is None else whole_number(name, value, 2)


def time_limit_of(options: Options, run: RunSettings) -> float | None:
    own = options.get("time_limit")
    return run.time_limit if own is None else number("time_limit", own, above=0)


def effort_of(options: Options, run: RunSettings) -> int | None:
    """The claim's fixed effort: its own `replicates=`, or else the run's `--replicates`."""
    most = _count(options, "max_replicates")
    if options.get("replicates") is not None and most:
        raise UsageError("replicates= passes where max_replicates= is inconclusive. Give one of the two.")
    if run.replicates is None or not follows_the_run(options):
        return _count(options, "replicates")
    return min(run.replicates, most or run.replicates)


def follows_the_run(options: Options) -> bool:
    """Whether the run's effort applies. A negative control that it could not refute would pass, and fail the run."""
    return options.get("replicates") is None and expectation_of(options) == "pass"
