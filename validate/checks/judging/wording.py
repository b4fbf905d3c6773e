"""Puts the outcome of a trial into the words and figures of a finding."""

from dataclasses import dataclass, replace
from typing import Any

from esseen.checks.judging.trial import Outcome
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.measure import Look, Measure, Words, at_tolerance, rests_on_approximation, verdict_of
from esseen.stats.stopping import Schedule
from esseen.stats.widening import tolerance_certified

_MOST_MEASURES = 12


@dataclass(frozen=True)
class Statement:
    """A claim at its tolerance. `where` names its size, and follows every form of it."""

    claim: Words
    tolerance: float
    where: str

    def __str__(self) -> str:
        return at_tolerance(self.claim, self.tolerance) + self.where


def worded(outcome: Outcome, statement: Statement, schedule: Schedule, needed: int | None) -> dict[str, Any]:
    """The fields of the finding. `needed` replicates would decide it, if it is undecided."""
    notes = [f"The time limit of {schedule.time_limit:g} s allowed no further look."] * outcome.out_of_time
    fields: dict[str, Any] = {"claim": str(statement), "tolerance": statement.tolerance}
    if outcome.stopped or not outcome.measures:
        headline = sentences.headline("broken" if outcome.broken else "inconclusive", str(statement))
        sentence = f"{headline}: {outcome.stopped or 'nothing could be measured'}."
        fields |= {"verdict": "fail" if outcome.broken else "inconclusive", "sentence": sentence}
        notes += [] if outcome.stopped else [look.advice for look in outcome.looks]
    else:
        look = _deciding_look(outcome)
        fields |= _measured(outcome, statement, look, schedule, needed)
        notes.insert(0, look.remark)
        notes += [outcome.measures[0].interval.withheld, look.advice] * (fields["verdict"] == "inconclusive")
        notes += _on_the_effort(outcome, schedule)
    if outcome.failed:
        treatment = (
            "is conditional on a replicate not failing" if outcome.asymptotic_share else "takes each at its worst"
        )
        notes.append(f"{outcome.failed:,} replicates failed, and the verdict {treatment}.")
    return fields | {
        "replicates": outcome.replicates,
        "broken": outcome.broken,
        "notes": tuple(dict.fromkeys(filter(None, [*notes, *outcome.notes, *outcome.cautions]))),
        "cautions": tuple(outcome.cautions),
        "messages": tuple(outcome.messages),
    }


def _on_the_effort(outcome: Outcome, schedule: Schedule) -> list[str]:
    """Why a fixed effort went on, or gave no pass."""
    notes = []
    if schedule.effort and outcome.replicates > schedule.effort:
        why = "pointed outside the asked limits" if outcome.followed_a_lead else "allowed no verdict"
        notes.append(f"The fixed effort of {schedule.effort:,} replicates {why}, so more were drawn.")
    if outcome.lead:
        confidence = sentences.percent(1 - schedule.lead_level, 8)
        notes.append(
            f"It does not pass at wider limits, since the evidence points outside the asked ones. With {confidence} "
            f"confidence, {sentences.measured([outcome.lead], outcome.replicates)}."
        )
    return notes


def _deciding_look(outcome: Outcome) -> Look:
    deciding = outcome.measures[0]
    holding = (
        look for look in outcome.looks if any(deciding is m for m in [*look.measures, *look.side_claims.values()])
    )
    return next(holding, outcome.looks[0])


def _claim(outcome: Outcome, statement: Statement, look: Look) -> str:
    """The claim in the user's units, or the side claim that was refuted."""
    for side_claim, side in look.side_claims.items():
        if side is outcome.measures[0]:
            return side_claim + statement.where
    if (widened := outcome.widened) and (widened.own_limits or not callable(statement.claim)):
        # Only a failure rate is no part of the claim, and can stand beside it.
        apart = widened.own_limits and all(each.name.startswith("the failure rate") for each in widened.own_limits)
        if apart and callable(statement.claim) and outcome.looks[0].measures[0].per_tolerance:
            return f"{statement}, and {sentences.limits_of_all(widened.own_limits)}"
        return sentences.limits_of_all([*widened.own_limits, *widened.moved]) + statement.where
    components = f" in each of {len(outcome.looks)} components" if len(outcome.looks) > 1 else ""
    detail = at_tolerance(look.detail, statement.tolerance)
    if detail and any(at_tolerance(other.detail, statement.tolerance) != detail for other in outcome.looks):
        detail = f"{look.component}: {detail}"
    return str(statement) + components + (detail and f" ({detail})")


def _measured(
    outcome: Outcome, statement: Statement, look: Look, schedule: Schedule, needed: int | None
) -> dict[str, Any]:
    measures, asked, widened = outcome.measures, statement.tolerance, outcome.widened
    figure = look.figure() if callable(look.figure) else look.figure
    if not isinstance(figure, Figure | None):
        raise UsageError(f"A look's figure must come from esseen.Figure.plot(x, y), not be a {type(figure).__name__}.")
    if widened:
        measures, statement = widened.measures, replace(statement, tolerance=widened.tolerance)
        if figure and figure.values.get("tolerance") == asked:
            figure = replace(figure, values={**figure.values, "tolerance": widened.tolerance})
    verdict, claim = verdict_of(measures), _claim(outcome, statement, look)
    claim += f", at a fixed effort of {outcome.replicates:,} replicates" * bool(widened)
    difference = outcome.difference if verdict == "pass" else ""
    sentence = f"{sentences.headline(verdict, claim, difference)}: {sentences.measured(measures, outcome.replicates)}"
    certified = tolerance_certified(measures, asked) if verdict == "inconclusive" else None
    if verdict == "inconclusive":
        sentence += sentences.outlook(needed, certified)
    elif rests_on_approximation(measures):
        sentence += sentences.rarest_seen(schedule.rarest_event(outcome.replicates))
    return {
        "verdict": verdict,
        "claim": claim,
        "tolerance": statement.tolerance,
        "asked": asked if widened else None,
        "sentence": f"{sentence}.",
        "difference": difference,
        "needed": needed if verdict == "inconclusive" else None,
        "certified": certified,
        "measures": tuple(measures[:_MOST_MEASURES]),
        "alpha_asymptotic": schedule.alpha * outcome.asymptotic_share,
        "figure_data": figure or _figure_of_looks(outcome, measures[0]),
    }


def _figure_of_looks(outcome: Outcome, deciding: Measure) -> Figure:
    rows = [
        (replicates, measure.interval.estimate, measure.interval.lower, measure.interval.upper)
        for replicates, measures in outcome.history.items()
        for measure in measures
        if measure.name == deciding.name
    ]
    columns = dict(zip(("replicates", "estimate", "lower", "upper"), zip(*rows, strict=True), strict=True))
    at_least, at_most = deciding.limits
    return Figure("looks", columns, {"name": deciding.name, "at_least": at_least, "at_most": at_most})
