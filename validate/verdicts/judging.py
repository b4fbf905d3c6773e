"""The rule behind every check: look, and double the replicates until the intervals decide.

A claim passes when all its intervals lie inside their limits, and fails when one lies wholly outside. A wrong verdict
needs an interval to miss, so by the union bound over the looks its probability is at most alpha.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np

from esseen import context
from esseen.errors import UsageError
from esseen.studies.sample import Sample, Size
from esseen.studies.study import Study
from esseen.verdicts import screening, sentences
from esseen.verdicts.finding import Finding
from esseen.verdicts.measure import Figure, Look, Measure, by_weight, verdict_of
from esseen.verdicts.options import CAP, Options, Schedule, describe

_MOST_MEASURES = 12
_MOST_AFFORDABLE = 2**40
_LONG_WAIT_SECONDS = 30.0
_PILOT_CALLS = 3


def judge(
    study: Study,
    check: str,
    claim: str,
    look: Callable[..., Look],
    *,
    tolerance: float,
    sizes: Sequence[Size] | None = None,
    against: Study | None = None,
    joint: bool = False,
    counts_failures: bool = False,
    cap: int = CAP,
    usual: Callable[[], float] | None = None,
    **options: Unpack[Options],
) -> Finding:
    """Decide a claim, and record the finding.

    Args:
        check: The name of the check.
        claim: What is claimed, worded to follow "Claimed that".
        look: `look(level, sample)` gives intervals that all hold together with probability 1 - level. It gets a sample
            for each size, and is called for each component of a vector estimate unless `joint`.
        tolerance: The check's tolerance, for the record.
        sizes: The sizes to draw at. By default the one that `at` picks.
        against: A second study, whose sample comes last.
        counts_failures: The claim is about the broken replicates, so they are left for `look` to judge.
        cap: The default for `max_replicates`.
        usual: The replicates that a true claim usually takes, for the forecast that precedes a long wait.
    """
    require_study(study, check)
    described = describe(check, study.identity, options, Options)
    if sizes is None:
        sizes = [study.size_at(options.get("at"))]
        claim += sentences.at_size(sizes[0])
    targets = [(study, size) for size in sizes]
    if against is not None:
        shared = against.sizes is not None and sizes[-1] in against.sizes
        targets.append((against, against.size_at(sizes[-1] if shared else None)))
    finished = all(each.source.finished for each, _ in targets)
    schedule = Schedule.from_options(options, cap, study.source.stores[sizes[0]].count if finished else None)

    if options.get("max_replicates") and not finished:
        study.max_replicates = min(schedule.looks[-1], study.max_replicates or cap)
    if options.get("time_limit") and not finished:
        study.time_limit = min(schedule.time_limit, study.time_limit or math.inf)

    trial = _Trial(f"{study.name}/{check}", claim, targets, look, joint, counts_failures, tolerance, schedule, usual)
    finding = Finding(
        **described,
        **trial.run(),
        claim=claim,
        tolerance=tolerance,
        alpha=schedule.alpha,
        settings=_settings(study, sizes),
    )
    return context.record(finding, study.identity)


def require_study(study: object, check: str) -> None:
    if not isinstance(study, Study):
        raise UsageError(
            f"{check} takes a Study first, not a {type(study).__name__}. Wrap a function in Study(...), "
            "or finished results in Study.from_results(...)."
        )


def _settings(study: Study, sizes: Sequence[Size]) -> Mapping[str, str]:
    settings = dict(study.settings)
    if study.sizes:
        settings["sizes" if len(sizes) > 1 else "size"] = ", ".join(f"{size:g}" for size in sizes)
    if isinstance(study.truth, np.ndarray):
        settings["truth"] = np.array2string(study.truth, threshold=8, formatter={"float": "{:.8g}".format})
    if study.failure_rate:
        settings["failure rate"] = f"at most {study.failure_rate:g}"
    return settings | {"seed": str(study.seed)}


@dataclass
class _Trial:
    """One claim on its way through the looks. Each ending gives the fields of the finding."""

    name: str
    claim: str
    targets: Sequence[tuple[Study, Size]]
    look: Callable[..., Look]
    joint: bool
    counts_failures: bool
    tolerance: float
    schedule: Schedule
    usual: Callable[[], float] | None
    replicates: int = 0
    drawn: list[tuple[Study, Sample]] = field(default_factory=list)
    looks: list[Look] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    history: list[tuple[int, list[Measure]]] = field(default_factory=list)
    asymptotic_share: float = 0.0
    announced: bool = False

    def run(self) -> dict[str, Any]:
        deadline = time.monotonic() + self.schedule.time_limit
        for replicates in self.schedule.looks:
            if not self._draw(replicates, deadline):
                return self._conclude(f"The time limit of {self.schedule.time_limit:g} s allowed no further look.")
            if ending := self._screen_and_look():
                return ending
            if verdict_of(self.measures) != "inconclusive" or any(look.hopeless for look in self.looks):
                break
        return self._conclude()

    def _draw(self, replicates: int, deadline: float) -> bool:
        if (on_look := context.current().on_look) and not context.is_inside_subject():
            on_look(self.name, replicates)
        for study, size in self.targets:
            study.source.extend(size, min(_PILOT_CALLS * study.source.stride, replicates), deadline)
            study.source.require_room(size, replicates)
        self._forecast(replicates)
        for study, size in self.targets:
            study.source.extend(size, replicates, deadline)
            if not study.source.finished and study.source.stores[size].count < replicates:
                return False
        self.replicates = replicates
        self.drawn = [(study, study.draw(replicates, size)) for study, size in self.targets]
        return True

    def _screen_and_look(self) -> dict[str, Any] | None:
        for study, sample in self.drawn:
            if lost := screening.lost_block(study, sample):
                return self._broken(lost)
        level, screened = self.schedule.level, [] if self.counts_failures else self.drawn
        stated = [(study, sample, study.failure_rate) for study, sample in screened if study.failure_rate]
        if stated:
            level /= 2
        failures = [screening.failure_measure(sample, rate, level / len(stated)) for _, sample, rate in stated]
        for (study, sample, rate), measure in zip(stated, failures, strict=True):
            if measure.verdict == "fail":
                return self._broken(f"more than the stated {rate:g} failed: {screening.breakage(study, sample)}")
        for study, sample in screened:
            if sample.failed and (not study.failure_rate or sample.failed == sample.replicates):
                return self._broken(screening.breakage(study, sample))
        for study, sample in dict(self.drawn).items():
            if repeated := screening.repetition(study, sample):
                return self._ending("inconclusive", f"Claimed that {self.claim}, but {repeated}.")

        samples = [sample for _, sample in self.drawn]
        if len({sample.dimension for sample in samples}) > 1 and not self.joint:
            raise UsageError("The estimates must have as many components at each size, and in each study compared.")
        groups = [samples] if self.joint else list(zip(*(sample.components() for sample in samples), strict=True))
        self.looks = [self.look(level / len(groups), *group) for group in groups]
        if len(groups) > 1:
            self.looks = [_of_component(look, index) for index, look in enumerate(self.looks)]
        own = [measure for look in self.looks for measure in look.measures]
        asymptotic = sum(not measure.interval.exact for measure in own) / max(len(own), 1)
        self.asymptotic_share = asymptotic * level / self.schedule.level
        self.measures = by_weight(own + failures) if own else []
        self.history.append((self.replicates, self.measures))
        return None

    def _broken(self, what: str) -> dict[str, Any]:
        return self._ending("fail", f"Claimed that {self.claim}, but {what}.") | {"broken": True}

    def _ending(self, verdict: str, sentence: str, *notes: str) -> dict[str, Any]:
        unique = dict.fromkeys(filter(None, [*notes, *screening.notes(self.drawn)]))
        return {"verdict": verdict, "sentence": sentence, "replicates": self.replicates, "notes": tuple(unique)}

    def _conclude(self, cut_short: str = "") -> dict[str, Any]:
        if not self.measures:
            sentence = f"Claimed that {self.claim}, but nothing could be measured."
            return self._ending("inconclusive", sentence, cut_short, *(look.advice for look in self.looks))
        verdict, deciding = verdict_of(self.measures), self.measures[0]
        look = next((look for look in self.looks if any(deciding is own for own in look.measures)), self.looks[0])
        sentence = sentences.measured(self.claim, self.measures, len(self.measures), self.replicates)
        notes, outlook = [look.remark, cut_short], {}
        if verdict == "inconclusive":
            needed, certified = self._needed(), self._certified()
            outlook = {"needed": needed, "certified": certified}
            sentence += sentences.outlook(needed, certified)
            notes += [deciding.interval.withheld, look.advice]
        if not self.counts_failures and (failed := sum(sample.failed for _, sample in self.drawn)):
            treatment = (
                "is conditional on a replicate not failing" if self.asymptotic_share else "takes each at its worst"
            )
            notes.append(f"{failed:,} replicates failed, and the verdict {treatment}.")
        return {
            **self._ending(verdict, sentence + ".", *notes),
            **outlook,
            "measures": tuple(self.measures[:_MOST_MEASURES]),
            "alpha_asymptotic": self.schedule.alpha * self.asymptotic_share,
            "figure_data": look.figure() if look.figure else self._figure_of_looks(deciding),
        }

    def _needed(self) -> int | None:
        """One measure can refute a claim, but all must agree to certify it."""
        open_measures = [measure for measure in self.measures if measure.verdict == "inconclusive"]
        refuting = [m.replicates_to_decide(self.replicates) for m in open_measures if m.leans_to_fail]
        needed = min(refuting) if refuting else max(m.replicates_to_decide(self.replicates) for m in open_measures)
        if needed > _MOST_AFFORDABLE or any(look.hopeless for look in self.looks):
            return None
        return int(sentences.rounded_up(max(needed, self.replicates + 1)))

    def _certified(self) -> float | None:
        widenings = [
            measure.overshoot / measure.per_tolerance if measure.per_tolerance else math.inf
            for measure in self.measures
            if measure.verdict != "pass"
        ]
        return sentences.rounded_up(self.tolerance + max(widenings)) if max(widenings) < math.inf else None

    def _figure_of_looks(self, deciding: Measure) -> Figure:
        rows = [
            (replicates, measure.interval.estimate, measure.interval.lower, measure.interval.upper)
            for replicates, measures in self.history
            for measure in measures
            if measure.name == deciding.name
        ]
        columns = dict(zip(("replicates", "estimate", "lower", "upper"), zip(*rows, strict=True), strict=True))
        return Figure(
            "looks", columns, {"name": deciding.name, "at_least": deciding.at_least, "at_most": deciding.at_most}
        )

    def _seconds_to_reach(self, replicates: float) -> float:
        studies = {study for study, _ in self.targets}
        sizes = {study: [size for each, size in self.targets if each is study] for study in studies}
        return sum(study.source.seconds_to_reach(sizes[study], replicates) for study in studies)

    def _forecast(self, next_look: int) -> None:
        """Say once what a long wait is for. Nothing that is recorded depends on the clock."""
        looks = self.schedule.looks
        if self.announced or self._seconds_to_reach(looks[-1]) < _LONG_WAIT_SECONDS:
            return
        expected: float = next_look
        if not self.history:
            expected = self.usual() if self.usual else next_look
        elif self._seconds_to_reach(next_look) > _LONG_WAIT_SECONDS / 10:
            # Earlier than this, a forecast would rest on needlessly few replicates.
            expected = self._needed() or next_look
        planned = next((look for look in looks if look >= max(expected, next_look)), looks[-1])
        seconds = self._seconds_to_reach(planned)
        if seconds < _LONG_WAIT_SECONDS:
            return
        self.announced = True
        limit = self.schedule.time_limit
        ending = f"It stops at its time limit of {limit:g} s." if limit < seconds else _WAYS_TO_SHORTEN
        context.notify(f"{self.name} may need about {planned:,} replicates, or {sentences.duration(seconds)}. {ending}")


_WAYS_TO_SHORTEN = "Doubling the tolerance takes a quarter of that; time_limit= and max_replicates= stop it sooner."


def _of_component(look: Look, index: int) -> Look:
    measures = [replace(measure, name=f"{measure.name} of component {index}") for measure in look.measures]
    return replace(look, measures=measures, remark=look.remark and f"Component {index}: {look.remark}")
