"""Puts the last state of a claim into the words and figures of its finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from esseen.checks.judging import policy
from esseen.checks.judging.accuracy import accuracy_of
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.options import Heading
from esseen.checks.judging.state import State
from esseen.checks.judging.step import default_error_handling
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.figure import Figure
from esseen.stats.judgement import Accuracy
from esseen.stats.measure import Look, Measure, at_tolerance, rests_on_approximation, verdict_of
from esseen.stats.widening import tolerance_certified
from esseen.studies.screens import screening

_MOST_MEASURES = 12


def finding_of(claim: Claim, state: State, heading: Heading) -> Finding:
    """The finding of a claim that has stopped and is still in use: a few replicates are run again, for its cautions."""
    with default_error_handling():
        why_no_verdict = state.breakage or policy.proved_dependence(claim, state) or state.obstacle
        if why_no_verdict or not state.measures:
            finding = _without_intervals(claim, state, heading, why_no_verdict)
        else:
            finding = _with_intervals(claim, state, heading)
        drawn = [(study, sample) for (study, _), sample in zip(claim.targets, state.samples, strict=False)]
        warned, messages = screening.incidents(drawn)
        notes = [*finding.notes, *_on_the_replicates(claim, state, drawn), *warned]
        if any(study.hung for study, _ in claim.targets):
            notes.append(screening.HUNG)
        # One size of each study tells as much as all.
        cautions = [caution for study, sample in dict(drawn).items() for caution in study.cautions(sample.size)]
    return replace(
        finding,
        cause=_cause(state) if finding.outcome in ("inconclusive", "broken") else "",
        parameters=claim.study.parameters,
        replicates=state.replicates,
        alpha=claim.schedule.alpha,
        settings=_settings(claim),
        notes=tuple(dict.fromkeys(filter(None, [*notes, *cautions]))),
        cautions=tuple(cautions),
        messages=tuple(messages),
        accuracy=() if why_no_verdict else _accuracy(claim, state),
        phrases=_phrases(claim, state, finding.needed),
    )


def _accuracy(claim: Claim, state: State) -> tuple[Accuracy, ...]:
    """Stored chains have none, since their replicates are batches whose length esseen chooses."""
    if not state.samples or claim.study.kind.chains:
        return ()
    sample = state.samples[len(claim.own_sizes) - 1]
    return accuracy_of(sample, sentences.at_size(sample.size, claim.study.size_name) + claim.point)


def _phrases(claim: Claim, state: State, needed: int | None) -> dict[str, str]:
    counted = claim.study.kind.counted
    phrases = {"asked": _statement(claim, claim.tolerance), "drawn": counted(state.replicates)}
    return phrases | ({"needed": counted(needed)} if needed else {})


def stand_in(claim: Claim, heading: Heading) -> Finding:
    """What a test gets under `esseen plan`. It is as expected, so that the test goes on, and it is never recorded."""
    broken = heading["expected"] == "broken"
    verdict: Any = "fail" if broken else heading["expected"]
    return Finding(
        **heading,
        verdict=verdict,
        broken=broken,
        claim=_statement(claim, claim.tolerance),
        sentence="It was only timed, and not judged.",
        tolerance=claim.tolerance,
    )


def _cause(state: State) -> str:
    is_of_reference = state.stop == "undecidable" and any(look.blames_reference for look in state.looks)
    return "reference" if is_of_reference else state.stop


def _statement(claim: Claim, tolerance: float) -> str:
    return at_tolerance(claim.words, tolerance) + claim.where


def _without_intervals(claim: Claim, state: State, heading: Heading, why: str) -> Finding:
    """The finding where no interval can be trusted, for the reason given, or where there is none."""
    broken = bool(state.breakage)
    statement = _statement(claim, claim.tolerance) + claim.point
    headline = sentences.headline("broken" if broken else "inconclusive", statement)
    advice = [] if why else [look.advice for look in state.looks]
    return Finding(
        **heading,
        verdict="fail" if broken else "inconclusive",
        broken=broken,
        claim=statement,
        tolerance=claim.tolerance,
        sentence=f"{headline}: {why or 'nothing could be measured'}.",
        notes=(_on_the_time(claim, state), *advice),
    )


def _with_intervals(claim: Claim, state: State, heading: Heading) -> Finding:
    state = state._replace(measures=_own_first(state.measures))
    look = _deciding_look(state)
    measures = _own_first(state.widened.measures) if state.widened else state.measures
    tolerance = state.widened.tolerance if state.widened else claim.tolerance
    verdict = verdict_of(measures)
    proved = _what_was_judged(claim, state, look, tolerance) + claim.point
    kind = claim.study.kind
    drawn = kind.counted(state.replicates)
    if state.widened:
        proved += f", at a fixed effort of {drawn}"
    difference = state.difference if verdict == "pass" else ""
    sentence = f"{sentences.headline(verdict, proved, difference)}: {sentences.measured(measures, drawn)}"
    notes = [look.remark, _on_the_time(claim, state)]
    needed = certified = None
    if verdict == "inconclusive":
        needed = policy.needed(claim, state)
        certified = tolerance_certified(measures, claim.tolerance)
        in_words = kind.counted(needed).removesuffix(" replicates") if needed else ""
        sentence += sentences.outlook(in_words, certified)
        notes += [measures[0].interval.withheld, look.advice]
        notes += [each.interval.blind.cause for each in measures if each.interval.blind and each.is_blinded(False)]
    elif rests_on_approximation(measures) and not kind.chains:
        sentence += sentences.rarest_seen(claim.schedule.rarest_event(state.replicates))
    return Finding(
        **heading,
        verdict=verdict,
        claim=proved,
        tolerance=tolerance,
        asked=claim.tolerance if state.widened else None,
        sentence=f"{sentence}.",
        difference=difference,
        needed=needed,
        certified=certified,
        measures=tuple(measures[:_MOST_MEASURES]),
        alpha_asymptotic=claim.schedule.alpha if state.is_asymptotic else 0.0,
        notes=(*notes, *_on_the_effort(claim, state)),
        figure_data=_figure(claim, state, look, measures[0], tolerance),
    )


def _is_failure_rate(measure: Measure) -> bool:
    return measure.name.startswith("the failure rate")


def _own_first(measures: Sequence[Measure]) -> list[Measure]:
    """A failure rate is a condition beside the claim, so it leads only where it alone stands in the way."""
    verdict = verdict_of(measures)
    return sorted(measures, key=lambda each: (each.verdict != verdict, _is_failure_rate(each)))


def _deciding_look(state: State) -> Look:
    """The look of the component whose measure settles the verdict."""
    deciding = state.measures[0]
    for look in state.looks:
        if any(deciding is measure for measure in [*look.measures, *look.side_claims.values()]):
            return look
    return state.looks[0]


def _what_was_judged(claim: Claim, state: State, look: Look, tolerance: float) -> str:
    """The claim in the user's units, or the side claim that was refuted."""
    for side_claim, side in look.side_claims.items():
        if side is state.measures[0]:
            return side_claim + claim.where
    statement = _statement(claim, tolerance)
    widened = state.widened
    if widened and (widened.own_limits or not callable(claim.words)):
        # Only a failure rate is no part of the claim, and can stand beside it.
        is_apart = widened.own_limits and all(map(_is_failure_rate, widened.own_limits))
        if is_apart and callable(claim.words) and state.looks[0].measures[0].per_tolerance:
            return f"{statement}, and {sentences.limits_of_all(widened.own_limits)}"
        return sentences.limits_of_all([*widened.own_limits, *widened.moved]) + claim.where
    if len(state.looks) > 1:
        statement += f" in each of {len(state.looks)} components"
    detail = at_tolerance(look.detail, tolerance)
    if not detail:
        return statement
    if any(at_tolerance(other.detail, tolerance) != detail for other in state.looks):
        detail = f"{look.component}: {detail}"
    return f"{statement} ({detail})"


def _on_the_time(claim: Claim, state: State) -> str:
    return f"The time limit of {claim.schedule.time_limit:g} s allowed no further look." if state.is_out_of_time else ""


def _on_the_effort(claim: Claim, state: State) -> list[str]:
    """The notes on why a fixed effort went on, or gave no pass."""
    schedule = claim.schedule
    notes = []
    if schedule.effort and state.replicates > schedule.effort:
        why = "pointed outside the asked limits" if state.followed_a_lead else "allowed no verdict"
        notes.append(f"The fixed effort of {schedule.effort:,} replicates {why}, so more were drawn.")
    if state.lead:
        confidence = sentences.percent(1 - schedule.lead_level, 8)
        notes.append(
            f"It does not pass at wider limits, since the evidence points outside the asked ones. With {confidence} "
            f"confidence, {sentences.measured([state.lead], claim.study.kind.counted(state.replicates))}."
        )
    return notes


def _on_the_replicates(claim: Claim, state: State, drawn: screening.Drawn) -> list[str]:
    """The notes on replicates that failed within a stated rate, and on what else could explain a refutation."""
    if state.stop in ("broken", "dependent") or claim.counts_failures:
        return []
    notes = []
    failed = sum(sample.failed for sample in state.samples)
    if failed:
        treatment = "is conditional on a replicate not failing" if state.is_asymptotic else "takes each at its worst"
        notes.append(f"{failed:,} replicates failed, and the verdict {treatment}.")
    if state.verdict == "fail":
        notes.append(screening.pooling(drawn))
        if state.is_suspect:
            notes.append(screening.DOUBTED)
    return notes


def _figure(claim: Claim, state: State, look: Look, deciding: Measure, tolerance: float) -> Figure:
    """The look's own figure, or else the deciding interval at each look, with the study's names for its axes."""
    figure = look.figure() if callable(look.figure) else look.figure
    if not isinstance(figure, Figure | None):
        raise UsageError(f"A look's figure must come from esseen.Figure.plot(x, y), not be a {type(figure).__name__}.")
    figure = figure or _figure_of_looks(state, deciding)
    values = dict(figure.values)
    if values.get("tolerance") == claim.tolerance:
        values["tolerance"] = tolerance
    if claim.study.size_name:
        values["size_name"] = claim.study.size_name
    if claim.study.kind.gives_runs:
        values["replicates_are"] = "batches" if claim.study.kind.chains else "runs"
    if claim.study.unit:
        values["unit"] = claim.study.unit
    return replace(figure, values=values)


def _figure_of_looks(state: State, deciding: Measure) -> Figure:
    rows = [
        (replicates, measure.interval.estimate, measure.interval.lower, measure.interval.upper)
        for replicates, measures in state.history.items()
        for measure in measures
        if measure.name == deciding.name
    ]
    columns = dict(zip(("replicates", "estimate", "lower", "upper"), zip(*rows, strict=True), strict=True))
    at_least, at_most = deciding.limits
    return Figure("looks", columns, {"name": deciding.name, "at_least": at_least, "at_most": at_most})


def _settings(claim: Claim) -> Mapping[str, str]:
    """What the report shows of the study, beside the claim."""
    study = claim.study
    settings = dict(study.settings)
    if study.sizes:
        name = study.size_name or ("sizes" if len(claim.own_sizes) > 1 else "size")
        settings[name] = ", ".join(f"{size:g}" for size in claim.own_sizes)
    if study.unit:
        settings["unit"] = study.unit
    if isinstance(study.truth, np.ndarray):
        settings["truth"] = np.array2string(study.truth, threshold=8, formatter={"float": "{:.8g}".format})
    if isinstance(study.truth_se, np.ndarray):
        settings["standard error of the truth"] = np.array2string(study.truth_se, threshold=8, precision=3)
    if study.failure_rate:
        settings["failure rate"] = f"at most {study.failure_rate:g}"
    if not study.kind.is_finished:
        settings["seed"] = str(study.seed)
    return settings
