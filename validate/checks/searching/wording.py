"""Puts the record of a search into the words of one finding."""

import math
from dataclasses import replace

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.finding import Finding
from esseen.checks.judging.options import Heading
from esseen.checks.searching.effort import share_left_open
from esseen.checks.searching.maps import map_of
from esseen.checks.searching.record import Judged, Record
from esseen.stats import sentences
from esseen.stats.measure import Measure, at_tolerance
from esseen.studies.parameters import as_arguments, in_words, is_literal, shown
from esseen.studies.ranges import Listed, Point, Range
from esseen.studies.study import Study

_MOST_NAMED = 3
# A statement on less of the range than this is not worth its words.
_MOST_LEFT_OPEN = 0.5


def finding_of(record: Record, study: Study, model: Claim, heading: Heading) -> Finding:
    """The finding at the refuted point; or else at one that is undecided; or else the pass of them all."""
    judged = record.about_the_subject
    undecided = [each for each in judged if each.finding.verdict == "inconclusive"]
    if record.refuted:
        finding = _at_one_point(record.refuted, study, _on_the_stretches(record, study))
    elif undecided:
        finding = _at_one_point(undecided[0], study, "")
    elif judged and len(record.set_apart) <= len(record.probes) / 2:
        finding = _passed(record, study, model)
    else:
        finding = _with_no_point(record, model, heading)
    notes = [*finding.notes, _on_those_set_apart(record)]
    if record.is_cut_short:
        notes.append(f"The time limit of {record.time_limit:g} s cut the search short.")
    reasons = [f"At {in_words(point.values)}: {reason}" for point, reason in record.set_apart[:_MOST_NAMED]]
    ranges = {name: str(axis) for name, axis in study.space.axes.items()}
    return replace(
        finding,
        replicates=record.replicates,
        alpha=record.alpha,
        alpha_asymptotic=record.alpha if any(each.finding.alpha_asymptotic for each in record.judged) else 0.0,
        notes=tuple(filter(None, notes)),
        cautions=tuple(dict.fromkeys(caution for each in record.judged for caution in each.finding.cautions)),
        messages=(*finding.messages, *reasons),
        settings={**{key: text for key, text in finding.settings.items() if key != "truth"}, **ranges},
        figure_data=map_of(record, study.space) or finding.figure_data,
    )


def _at_one_point(judged: Judged, study: Study, stretches: str) -> Finding:
    values = judged.point.values
    arguments = as_arguments(values) if all(map(is_literal, values.values())) else "**finding.parameters"
    rerun = f"To check this point alone, give the check study.where({arguments})."
    for name, axis in study.space.axes.items():
        if isinstance(axis, Listed) and axis.is_complete and not is_literal(values[name]):
            rerun += f" Its {name} is at index {axis.index(values[name])} of the list."
    if not judged.is_fresh:
        rerun += " The fault is rare there, so that may take more replicates or another seed."
    return replace(judged.finding, notes=(stretches, rerun, *judged.finding.notes))


def _on_the_stretches(record: Record, study: Study) -> str:
    parts = []
    for name, (low, high) in record.stretches.items():
        axis = study.space.axes[name]
        assert isinstance(axis, Range)
        if (low, high) == (axis.low, axis.high):
            parts.append(f"over the whole range of {name}")
        elif low == high:
            parts.append(f"only at or very near {name} = {shown(low)}")
        else:
            parts.append(f"for {name} from about {_roughly(axis, low)} to {_roughly(axis, high)}")
    if not parts:
        return ""
    held = ", each with the other parameters held" if len(study.space.axes) > 1 else ""
    return f"The fault shows {', and '.join(parts)}{held}. That is a guide: only the point itself is proved."


def _roughly(axis: Range, value: float) -> str:
    """The simplest number that is as good as the edge that was found."""
    rough = value if value in (axis.low, axis.high) else axis.simple_near(value, axis.place_of(value), 0.002)
    return shown(float(rough) if abs(rough) >= 1e7 else rough)


def _passed(record: Record, study: Study, model: Claim) -> Finding:
    """The finding of the judged point with the widest tolerance, which a fixed effort may have widened."""
    judged = record.about_the_subject
    loosest = max((each.finding for each in judged), key=lambda finding: finding.tolerance)
    tried = len(record.probes)
    if len(judged) == study.space.count:
        points = f"each of the {tried} points" if tried > 1 else "the one point"
    else:
        points = f"the {len(judged)} most suspect of {tried:,} points" if len(judged) > 1 else f"1 of {tried:,} points"
    claim = f"the claim holds at {points}: for one, {loosest.claim}"
    share, on_the_range = _on_the_range(record, model)
    if on_the_range:
        claim = f"{on_the_range}; and {claim}"
    measured = sentences.measured(loosest.measures, study.kind.counted(loosest.replicates))
    notes = [*loosest.notes, f"The points judged are {_named([each.point for each in judged], len(judged))}."]
    constant = [each.task.point for each in record.probes.values() if each.is_constant]
    if constant:
        notes.append(f"All replicates were the same at {_named(constant, _MOST_NAMED)}.")
    if not on_the_range and len(judged) < study.space.count:
        notes.append("The other points were only probed, and nothing is proved of them or of the rest of the range.")
        if record.fair_sample:
            notes.append("Too many probes gave no limit for that. A larger budget, as replicates=, gives each more.")
    sentence = f"{sentences.headline('pass', claim, loosest.difference)}. There {measured}."
    return replace(loosest, claim=claim, sentence=sentence, notes=tuple(notes), parameters={}, holds_on=share)


def _on_the_range(record: Record, model: Claim) -> tuple[float | None, str]:
    """The share of the range that the independent points speak of, if any, and what they prove of it.

    That is in terms of the claim's measure if all points have the same, and otherwise in terms of its tolerance.
    """
    apart = {point.number for point, _ in record.set_apart}
    fair = [each for each in record.fair_sample if each.task.point.number not in apart]
    measures = [each.measure for each in fair if each.measure and each.measure.overshoot < math.inf]
    tolerances = [each.tolerance for each in fair if each.tolerance < model.cost.loosest]
    if len({(each.name, each.limits) for each in measures}) == 1 and len(measures) >= len(tolerances):
        limited = len(measures)
        proved = _with_widest_limits(measures)
    else:
        limited = len(tolerances)
        proved = f"the claim holds at a tolerance of {sentences.rounded_up(max(tolerances, default=0)):g}"
    left_open = share_left_open(len(record.fair_sample), len(record.fair_sample) - limited, record.alpha)
    if left_open > _MOST_LEFT_OPEN or not proved:
        return None, ""
    share = math.floor(100 * (1 - left_open)) / 100
    return share, f"on at least {share:.0%} of the range {proved}"


def _with_widest_limits(measures: list[Measure]) -> str:
    """The measure with both limits moved out as far as any of these intervals reaches, unless that says nothing."""
    step = sentences.rounded_up(max(0, *(each.overshoot for each in measures)))
    wider = replace(measures[0], at_least=measures[0].at_least - step, at_most=measures[0].at_most + step)
    return "" if wider.excludes_nothing else sentences.limits_of_all([wider])


def _with_no_point(record: Record, model: Claim, heading: Heading) -> Finding:
    at_a_point = at_tolerance(model.words, model.tolerance) + model.where + model.point
    claim = f"the claim holds over the range: for one, {at_a_point}"
    cause = "time_limit" if record.is_cut_short else "reference"
    why = "the time was up before any point was judged" if record.is_cut_short else "too few points could be judged"
    sentence = f"{sentences.headline('inconclusive', claim)}: {why}."
    return Finding(
        **heading, verdict="inconclusive", cause=cause, claim=claim, sentence=sentence, tolerance=model.tolerance
    )


def _on_those_set_apart(record: Record) -> str:
    points = [point for point, _ in record.set_apart]
    if not points:
        return ""
    return (
        f"At {len(points):,} of the {len(record.probes):,} points the law or another stated value is at fault, so they "
        f"say nothing of the subject: {_named(points, _MOST_NAMED)}."
    )


def _named(points: list[Point], most: int) -> str:
    named = [in_words(point.values) for point in points[:most]]
    if len(points) > most:
        named.append(f"and {len(points) - most:,} more")
    return "; ".join(named)
