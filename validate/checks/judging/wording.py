"""Puts the outcome of a trial into the words and figures of a finding."""

from typing import Any

from esseen.checks.judging.trial import Outcome
from esseen.stats import planning, sentences
from esseen.stats.measure import Figure, Look, Measure, rests_on_approximation, verdict_of
from esseen.stats.stopping import Schedule

_MOST_MEASURES = 12


def worded(outcome: Outcome, claim: str, tolerance: float, schedule: Schedule, size: float | None) -> dict[str, Any]:
    """The fields of the finding."""
    notes = [f"The time limit of {schedule.time_limit:g} s allowed no further look."] * outcome.out_of_time
    if outcome.stopped or not outcome.measures:
        headline = sentences.headline("broken" if outcome.broken else "inconclusive", claim)
        sentence = f"{headline}: {outcome.stopped or 'nothing could be measured'}."
        fields = {"verdict": "fail" if outcome.broken else "inconclusive", "claim": claim, "sentence": sentence}
        notes += [] if outcome.stopped else [look.advice for look in outcome.looks]
    else:
        claim, look = _decided_claim(outcome, claim, size)
        fields = _measured(outcome, claim, look, tolerance, schedule)
        notes.insert(0, look.remark)
        notes += [outcome.measures[0].interval.withheld, look.advice] * (fields["verdict"] == "inconclusive")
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


def _decided_claim(outcome: Outcome, claim: str, size: float | None) -> tuple[str, Look]:
    """The claim in the user's units, or the side claim that was refuted; and the look that it came from."""
    deciding, looks = outcome.measures[0], outcome.looks
    for look in looks:
        for side_claim, side in look.side_claims.items():
            if side is deciding:
                return side_claim + sentences.at_size(size), look
    look = next((look for look in looks if any(deciding is own for own in look.measures)), looks[0])
    components = f" in each of {len(looks)} components" if len(looks) > 1 else ""
    return claim + components + (look.detail and f" ({look.detail})"), look


def _measured(outcome: Outcome, claim: str, look: Look, tolerance: float, schedule: Schedule) -> dict[str, Any]:
    measures, verdict, needed, certified = outcome.measures, verdict_of(outcome.measures), None, None
    difference = sentences.difference(measures) if verdict == "pass" else ""
    sentence = f"{sentences.headline(verdict, claim, difference)}: {sentences.measured(measures, outcome.replicates)}"
    if verdict == "inconclusive":
        needed = None if outcome.hopeless else planning.replicates_to_decide(measures, outcome.replicates)
        certified = planning.tolerance_certified(measures, tolerance)
        sentence += sentences.outlook(needed, certified)
    elif rests_on_approximation(measures):
        sentence += sentences.rarest_seen(schedule.rarest_event(outcome.replicates))
    return {
        "verdict": verdict,
        "claim": claim,
        "sentence": f"{sentence}.",
        "difference": difference,
        "needed": needed,
        "certified": certified,
        "measures": tuple(measures[:_MOST_MEASURES]),
        "alpha_asymptotic": schedule.alpha * outcome.asymptotic_share,
        "figure_data": look.figure() if look.figure else _figure_of_looks(outcome, measures[0]),
    }


def _figure_of_looks(outcome: Outcome, deciding: Measure) -> Figure:
    rows = [
        (replicates, measure.interval.estimate, measure.interval.lower, measure.interval.upper)
        for replicates, measures in outcome.history.items()
        for measure in measures
        if measure.name == deciding.name
    ]
    columns = dict(zip(("replicates", "estimate", "lower", "upper"), zip(*rows, strict=True), strict=True))
    return Figure("looks", columns, {"name": deciding.name, "at_least": deciding.at_least, "at_most": deciding.at_most})
