"""The options that every check takes, and the schedule of looks that follows from them."""

import math
from dataclasses import dataclass
from typing import Any, TypedDict

from esseen.arguments import fraction, number, one_of, whole_number
from esseen.checks.judging.finding import EXPECTATIONS
from esseen.errors import UsageError
from esseen.stats.planning import Cost
from esseen.stats.sentences import rounded_up
from esseen.stats.stopping import (
    ALPHA,
    FINISHED_LEAD_LEVEL,
    SMALL_FIRST_LOOK,
    Schedule,
    StoppingRule,
    around_effort,
    spaced,
)
from esseen.studies.settings import Identity, Recorder, RunSettings
from esseen.studies.study import Study

CAP = 2**21
LARGE_CAP = 2**23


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


@dataclass(frozen=True)
class Defaults:
    """What a check brings to its schedule. The fields are those of `judge`."""

    first: int
    cap: int
    cost: Cost
    rule: StoppingRule | None


def describe(check: str, identity: Identity, recorder: Recorder, options: Description, known: type) -> dict[str, Any]:
    """The fields of a finding that come from the options, all of which must belong to the `known` kind."""
    for name in options:
        if name not in known.__annotations__:
            shared = ", ".join(["tolerance", *known.__annotations__])
            raise UsageError(f"{check} has no option {name!r}. Beside its own arguments it takes {shared}.")
    label = options.get("label")
    return {
        "study": identity.name,
        "check": check,
        "label": recorder.label(identity, check) if label is None else str(label),
        "expected": _expected(options),
        "known": options.get("known") or "",
    } | {name: str(options.get(name, "")) for name in ("title", "statement", "source", "reason")}


def _expected(options: Description) -> str:
    known = options.get("known")
    if not isinstance(known, str | None):
        raise UsageError(f"known must be a text that names the bug, such as 'issue 7', not {known!r}.")
    expected = one_of("expect", options.get("expect", "fail" if known else "pass"), EXPECTATIONS)
    if known and expected == "pass":
        raise UsageError("known= marks a claim that does not pass. Leave out either it or expect='pass'.")
    return expected


def schedule_of(options: Options, study: Study, defaults: Defaults, finished: int | None) -> Schedule:
    """`finished` is the number of results of a study that can draw no more, whose one look spends all of alpha."""
    run = study.run
    alpha, most = fraction("alpha", options.get("alpha", ALPHA)), options.get("max_replicates")
    most = None if most is None else whole_number("max_replicates", most, 2)
    effort = _effort(options, run, most)
    if finished is not None:
        # One look has no slack to take up the approximation in an interval, so a pass gets half.
        lead_level = FINISHED_LEAD_LEVEL / study.claims_in_run
        return Schedule(alpha, {finished: alpha}, effort=effort and finished, pass_share=0.5, lead_level=lead_level)
    if effort and effort < (least := defaults.cost.least_effort(alpha)):
        raise UsageError(
            f"A fixed effort of {effort:,} replicates is too small for this check to certify anything. "
            f"Give it {rounded_up(least):,.0f} or more."
        )
    limit, first, usual = options.get("time_limit"), options.get("first_look"), defaults.cost.usual(alpha)
    limit = run.time_limit if limit is None else number("time_limit", limit, above=0)
    first = (SMALL_FIRST_LOOK if limit else defaults.first) if first is None else whole_number("first_look", first, 2)
    last = most or max(defaults.cap, first)
    if defaults.rule:
        levels = defaults.rule(alpha, first, effort or last)
    elif effort:
        levels = around_effort(alpha, first, effort, usual, last)
    else:
        levels = spaced(alpha, first, last, usual, window=defaults.cost.window)
    if math.fsum(levels.values()) > alpha * (1 + 1e-9):
        raise UsageError(f"The looks of the stopping rule spend more than alpha, {alpha:g}. Lower their levels.")
    effort = effort and min(effort, max(levels))
    return Schedule(alpha, levels, limit or math.inf, patient=options.get("first_look") is None, effort=effort)


def _effort(options: Options, run: RunSettings, most: int | None) -> int | None:
    if (own := options.get("replicates")) is not None:
        if most:
            raise UsageError("replicates= passes where max_replicates= is inconclusive. Give one of the two.")
        return whole_number("replicates", own, 2)
    # A negative control that the run's effort cannot refute would pass, and fail the run.
    if run.replicates is None or _expected(options) != "pass":
        return None
    return min(run.replicates, most or run.replicates)
