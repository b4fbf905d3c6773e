"""Takes one claim through its looks: draws, screens and measures, until the intervals decide."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from esseen.checks.judging.components import Looker
from esseen.checks.judging.reading import Reading
from esseen.stats.measure import Look, Measure, by_weight, rests_on_approximation, verdict_of
from esseen.stats.stopping import Schedule
from esseen.stats.widening import Widened
from esseen.studies.sample import Sample, Size
from esseen.studies.screens import screening
from esseen.studies.screens.dependence import Dependence
from esseen.studies.study import Study

Target = tuple[Study, Size]

_PILOT_CALLS = 3
_VACUOUS = "its limits exclude no possible value, so a pass would say nothing. Give narrower limits"


@dataclass
class Outcome:
    """What a trial has found so far. Putting it into words calls no subject.

    Attributes:
        looks: Those of the latest look, one for each component.
        history: The measures of each look, by its replicates.
        difference: What is proved to differ from the stated value, within the tolerance as it may be.
        widened: The pass of a fixed effort that has not decided the claim.
        lead: The measure that keeps a fixed effort from passing, since it points outside the asked limits.
        followed_a_lead: Some look had such a measure.
        stopped: Why no interval can be trusted, if so. `broken` says that broken replicates are the cause.
        failed: The replicates that broke within a stated failure rate.
        messages: The words of the subject's own exceptions and warnings.
        seconds_to_measure: What the latest look took for each replicate, beside the drawing.
    """

    replicates: int = 0
    looks: list[Look] = field(default_factory=list)
    measures: list[Measure] = field(default_factory=list)
    history: dict[int, list[Measure]] = field(default_factory=dict)
    difference: str = ""
    widened: Widened | None = None
    lead: Measure | None = None
    followed_a_lead: bool = False
    asymptotic_share: float = 0.0
    stopped: str = ""
    broken: bool = False
    out_of_time: bool = False
    failed: int = 0
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    seconds_to_measure: float = 0.0

    @property
    def hopeless(self) -> bool:
        return self.is_vacuous or any(look.hopeless for look in self.looks)

    @property
    def is_vacuous(self) -> bool:
        own = [measure for look in self.looks for measure in look.measures]
        return bool(own) and all(measure.excludes_nothing for measure in own)

    @property
    def obstacle(self) -> str:
        """Why there can be no pass, unless the claim is refuted anyway."""
        if verdict_of(self.measures) == "fail":
            return ""
        if self.is_vacuous:
            return _VACUOUS
        return next((look.obstacle for look in self.looks if look.obstacle), "")


def fewest_for_a_verdict(targets: Sequence[Target], schedule: Schedule, measures: Sequence[Measure]) -> float:
    return schedule.fewest_for_a_verdict(largest_block(targets), rests_on_approximation(measures))


def largest_block(targets: Sequence[Target]) -> int:
    """Of those whose rows might depend on each other."""
    return max(0 if study.source.independent_by_design else study.source.stride for study, _ in targets)


@dataclass
class Trial:
    targets: Sequence[Target]
    looker: Looker
    reading: Reading
    schedule: Schedule
    before_look: Callable[[int, Outcome], None]
    widen: Callable[[Sequence[Measure]], Widened | None]
    outcome: Outcome = field(default_factory=Outcome)
    drawn: list[tuple[Study, Sample]] = field(default_factory=list)
    doubts: list[tuple[Dependence, Study]] = field(default_factory=list)
    screened: bool = False
    suspect: bool = False

    def run(self) -> Outcome:
        outcome, deadline = self.outcome, time.monotonic() + self.schedule.time_limit
        for replicates, level in self.schedule.levels.items():
            if self._is_needless(replicates):
                continue
            outcome.out_of_time = not self._draw(replicates, deadline)
            if outcome.out_of_time or not self._look(level):
                break
            if self._has_spent_its_effort() or outcome.hopeless:
                break
            if self._is_decided() and not (self._are_independent() and self.suspect):
                break
        if not outcome.broken and self._are_independent() and not self.reading.counts_failures:
            outcome.failed = sum(sample.failed for _, sample in self.drawn)
            if verdict_of(outcome.measures) == "fail":
                outcome.notes += [screening.pooling(self.drawn), screening.DOUBTED if self.suspect else ""]
        outcome.stopped = outcome.stopped or outcome.obstacle
        notes, outcome.messages = screening.incidents(self.drawn)
        outcome.notes += notes + [screening.HUNG for study, _ in self.targets if study.source.hung]
        outcome.cautions = screening.cautions(self.drawn)
        return outcome

    def _is_needless(self, replicates: int) -> bool:
        """While a verdict must wait, only doublings are looked at. Skipping a look cannot add to the error rate."""
        if not self.outcome.history or replicates == max(self.schedule.levels) or replicates.bit_count() == 1:
            return False
        return replicates < fewest_for_a_verdict(self.targets, self.schedule, self.outcome.measures)

    def _draw(self, replicates: int, deadline: float) -> bool:
        for study, size in self.targets:
            study.source.extend(size, min(_PILOT_CALLS * study.source.stride, replicates), deadline)
            study.source.require_room(size, replicates)
        self.before_look(replicates, self.outcome)
        for study, size in self.targets:
            study.source.extend(size, replicates, deadline)
            if not study.source.finished and study.source.stores[size].count < replicates:
                return False
        self.outcome.replicates = replicates
        self.outcome.widened = self.outcome.lead = None
        self.screened = False
        self.drawn = [(study, self.reading.sample(study, replicates, size)) for study, size in self.targets]
        return True

    @property
    def _has_reached_its_effort(self) -> bool:
        return self.schedule.effort is not None and self.outcome.replicates >= self.schedule.effort

    def _has_spent_its_effort(self) -> bool:
        """A fixed effort ends with any verdict, or with a wider tolerance that says something and hides no lead."""
        outcome = self.outcome
        if not self._has_reached_its_effort:
            return False
        self.screened = self.screened and len(outcome.history) > 1
        if verdict_of(outcome.measures) == "inconclusive" and not outcome.obstacle:
            outcome.lead = self._lead()
            outcome.followed_a_lead |= outcome.lead is not None
            outcome.widened = None if outcome.lead else self.widen(outcome.measures)
            if not outcome.widened:
                return False
        return not (self._are_independent() and self.suspect)

    def _lead(self) -> Measure | None:
        level = self.schedule.lead_level
        for failures in self._failure_measures(level).values():
            if failures.verdict == "fail":
                return failures
        return self.looker.lead([sample for _, sample in self.drawn], level)

    def _failure_measures(self, level: float) -> dict[Sample, Measure]:
        """The rate of failures in each sample whose study states one. Their intervals share the level."""
        if self.reading.counts_failures:
            return {}
        stated = {sample: study.failure_rate for study, sample in self.drawn if study.failure_rate}
        return {sample: screening.failure_measure(sample, rate, level / len(stated)) for sample, rate in stated.items()}

    def _is_decided(self) -> bool:
        """Whether the intervals give a verdict, and there are enough replicates to trust it."""
        outcome, verdict = self.outcome, verdict_of(self.outcome.measures)
        premature = verdict == "pass" and any(look.premature for look in outcome.looks)
        if verdict == "inconclusive" or outcome.obstacle or premature:
            return False
        return outcome.replicates >= fewest_for_a_verdict(self.targets, self.schedule, outcome.measures)

    def _are_independent(self) -> bool:
        """Asked before any verdict. Also at the first look and after a doubt, to end a hopeless wait early."""
        if self.drawn and not self.screened:
            self.doubts = [(self.reading.independence(*self._for_the_screen(*each)), each[0]) for each in self.drawn]
            self.screened = True
            self.suspect = min(found.pvalue for found, _ in self.doubts) * len(self.doubts) < screening.SUSPICION
        proved = [found for found, study in self.doubts if found.pvalue < self._false_alarm(study)]
        if proved:
            self.outcome.stopped = min(proved).symptom
        return not self.outcome.stopped

    def _false_alarm(self, study: Study) -> float:
        """The bound on the p-value of independence below which a study gets no verdict."""
        if not study.source.finished:
            return screening.FALSE_ALARM
        level = screening.FINISHED_ALARM
        # A false alarm must not make a true claim flaky. A refutation that it withholds fails the test all the same.
        if verdict_of(self.outcome.measures) != "fail":
            level = min(level, self.schedule.alpha)
        return level / len(self.targets)

    def _for_the_screen(self, study: Study, sample: Sample) -> tuple[Study, Sample]:
        """A fixed effort may judge too few blocks to show their dependence, and then has more drawn for that alone."""
        fewest = self.schedule.fewest_to_screen(largest_block([(study, sample.size)]))
        if self.outcome.history and (self.schedule.effort or fewest) <= sample.replicates < fewest:
            return study, self.reading.sample(study, fewest, sample.size)
        return study, sample

    def _look(self, whole_level: float) -> bool:
        """Measure the replicates drawn, unless they cannot be trusted. Stated failure rates take half of the level."""
        outcome, counts_failures = self.outcome, self.reading.counts_failures
        failures = self._failure_measures(whole_level / 2)
        level = whole_level / 2 if failures else whole_level
        breakages = (
            screening.why_broken(study, sample, failures.get(sample), counts_failures) for study, sample in self.drawn
        )
        if why := next(filter(None, breakages), ""):
            outcome.stopped, outcome.broken = why, True
        if why or ((self.suspect or not outcome.history) and not self._are_independent()):
            return False

        started, samples = time.monotonic(), [sample for _, sample in self.drawn]
        outcome.looks, outcome.difference = self.looker.look(
            samples, whole_level * self.schedule.pass_share, level, self._has_reached_its_effort, bool(failures)
        )
        # A refuted side claim comes first, since it says more exactly what is wrong.
        own = [side for look in outcome.looks for side in look.side_claims.values() if side.verdict == "fail"]
        own += [measure for look in outcome.looks for measure in look.measures]
        outcome.asymptotic_share = float(not all(each.interval.exact for each in own))
        outcome.measures = outcome.history[outcome.replicates] = by_weight([*own, *failures.values()]) if own else []
        # The first look also imports modules and reads the law, which no later one repeats.
        outcome.seconds_to_measure = (len(outcome.history) > 1) * (time.monotonic() - started) / outcome.replicates
        return True
