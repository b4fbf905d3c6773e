"""The rule behind every check: look, and double the replicates until the intervals decide.

A claim passes when all its intervals lie inside their limits, and fails when one lies wholly outside. A wrong verdict
needs an interval to miss, so by the union bound over the looks its probability is at most alpha.
"""

import contextlib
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
from esseen.verdicts.options import CAP, FEWEST_BLOCKS, Options, Schedule, describe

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
        claim: What a pass certifies, with its limits, worded to follow "Certified that".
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
    with contextlib.ExitStack() as stack:
        for each in dict(targets):
            stack.enter_context(each.source.in_use([size for owner, size in targets if owner is each]))
        ending = trial.run()
    finding = Finding(
        **described,
        **ending,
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
    return settings if study.source.finished else settings | {"seed": str(study.seed)}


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
    screened: bool = False
    suspect: bool = False

    # NumPy's defaults, whatever the user has set. The subject still runs under the user's settings.
    @np.errstate(all="warn", under="ignore")
    def run(self) -> dict[str, Any]:
        deadline = time.monotonic() + self.schedule.time_limit
        for replicates in self.schedule.looks:
            if not self._draw(replicates, deadline):
                note = f"The time limit of {self.schedule.time_limit:g} s allowed no further look."
                return self._screen_independence() or self._conclude(note)
            if ending := self._screen_and_look():
                return ending
            hopeless = any(look.hopeless for look in self.looks)
            if hopeless or self._is_decided():
                if ending := self._screen_independence():
                    return ending
                if hopeless or not self.suspect:
                    break
        return self._screen_independence() or self._conclude()

    def _is_decided(self) -> bool:
        """Whether the intervals give a verdict, and there are enough replicates to trust it. Waiting costs no alpha."""
        verdict = verdict_of(self.measures)
        if verdict == "inconclusive" or (verdict == "pass" and any(look.premature for look in self.looks)):
            return False
        return self.replicates >= self._fewest_for_a_verdict()

    def _fewest_for_a_verdict(self) -> float:
        if not self.schedule.patient:
            return 0
        blocks = [study.source.stride for study, _ in self.targets if not study.source.independent_by_design]
        return max(FEWEST_BLOCKS * max(blocks, default=0), self.schedule.rare_event_shown * self._is_asymptotic())

    def _is_asymptotic(self) -> bool:
        """A pass rests on all its intervals, and a refutation on any one."""
        if failed := [measure for measure in self.measures if measure.verdict == "fail"]:
            return not any(measure.interval.exact for measure in failed)
        return not all(measure.interval.exact for measure in self.measures)

    def _screen_independence(self) -> dict[str, Any] | None:
        """At any look that is to give a verdict. Also at the first and after a doubt, to end a hopeless wait early."""
        if self.screened or not self.drawn:
            return None
        pvalue, symptom = min(screening.independence(study, sample) for study, sample in self.drawn)
        self.screened, self.suspect = True, pvalue * len(self.drawn) < screening.SUSPICION
        return self._stopped("inconclusive", symptom) if pvalue < screening.FALSE_ALARM else None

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
        self.replicates, self.screened = replicates, False
        self.drawn = [(study, study.sample(replicates, size)) for study, size in self.targets]
        return True

    def _screen_and_look(self) -> dict[str, Any] | None:
        for study, sample in self.drawn:
            if lost := screening.lost_block(study, sample):
                return self._stopped("broken", lost)
        level, screened = self.schedule.level, [] if self.counts_failures else self.drawn
        stated = [(study, sample, study.failure_rate) for study, sample in screened if study.failure_rate]
        if stated:
            level /= 2
        failures = [screening.failure_measure(sample, rate, level / len(stated)) for _, sample, rate in stated]
        for (study, sample, rate), measure in zip(stated, failures, strict=True):
            if measure.verdict == "fail":
                return self._stopped(
                    "broken", f"more than the stated {rate:g} failed: {screening.breakage(study, sample)}"
                )
        for study, sample in screened:
            if sample.failed and (not study.failure_rate or sample.failed == sample.replicates):
                return self._stopped("broken", screening.breakage(study, sample))
        if (self.suspect or not self.history) and (ending := self._screen_independence()):
            return ending

        samples = [sample for _, sample in self.drawn]
        if len({sample.dimension for sample in samples}) > 1 and not self.joint:
            raise UsageError("The estimates must have as many components at each size, and in each study compared.")
        groups = [samples] if self.joint else list(zip(*(sample.components() for sample in samples), strict=True))
        self.looks = [self.look(level / len(groups), *group) for group in groups]
        if len(groups) > 1:
            self.looks = [_of_component(look, index) for index, look in enumerate(self.looks)]
        own = [measure for look in self.looks for measure in look.measures]
        own += [side for look in self.looks for side in look.side_claims.values() if side.verdict == "fail"]
        asymptotic = sum(not measure.interval.exact for measure in own) / max(len(own), 1)
        self.asymptotic_share = asymptotic * level / self.schedule.level
        self.measures = by_weight(own + failures) if own else []
        self.history.append((self.replicates, self.measures))
        return None

    def _stopped(self, outcome: str, why: str, *notes: str) -> dict[str, Any]:
        """An ending that rests on no interval."""
        sentence = f"{sentences.headline(outcome, self.claim)}: {why}."
        verdict = "fail" if outcome == "broken" else outcome
        return self._ending(verdict, self.claim, sentence, *notes) | {"broken": outcome == "broken"}

    def _ending(self, verdict: str, claim: str, sentence: str, *notes: str) -> dict[str, Any]:
        cautions = screening.cautions(self.drawn)
        unique = dict.fromkeys(filter(None, [*notes, *screening.notes(self.drawn), *cautions]))
        worded = {"claim": claim, "sentence": sentence, "notes": tuple(unique), "cautions": tuple(cautions)}
        return {"verdict": verdict, "replicates": self.replicates, **worded}

    def _claim_decided_by(self, deciding: Measure) -> tuple[str, Look]:
        """The claim in the user's units, or the side claim that was refuted; and the look that it came from."""
        for look in self.looks:
            for claim, side in look.side_claims.items():
                if side is deciding:
                    return claim + sentences.at_size(self.targets[0][1]), look
        look = next((look for look in self.looks if any(deciding is own for own in look.measures)), self.looks[0])
        components = f" in each of {len(self.looks)} components" if len(self.looks) > 1 else ""
        return self.claim + components + (look.detail and f" ({look.detail})"), look

    def _conclude(self, cut_short: str = "") -> dict[str, Any]:
        if not self.measures:
            advice = (look.advice for look in self.looks)
            return self._stopped("inconclusive", "nothing could be measured", cut_short, *advice)
        verdict, deciding = verdict_of(self.measures), self.measures[0]
        claim, look = self._claim_decided_by(deciding)
        difference = sentences.difference(self.measures) if verdict == "pass" else ""
        sentence = (
            f"{sentences.headline(verdict, claim, difference)}: {sentences.measured(self.measures, self.replicates)}"
        )
        notes, outlook = [look.remark, cut_short], {}
        if verdict == "inconclusive":
            needed, certified = self._needed(), self._certified()
            outlook = {"needed": needed, "certified": certified}
            sentence += sentences.outlook(needed, certified)
            notes += [deciding.interval.withheld, look.advice]
        elif self._is_asymptotic():
            sentence += sentences.rarest_seen(self.schedule.rarest_event(self.replicates))
        if verdict == "fail" and not self.counts_failures:
            notes.append(screening.pooling(self.drawn))
        if not self.counts_failures and (failed := sum(sample.failed for _, sample in self.drawn)):
            treatment = (
                "is conditional on a replicate not failing" if self.asymptotic_share else "takes each at its worst"
            )
            notes.append(f"{failed:,} replicates failed, and the verdict {treatment}.")
        return {
            **self._ending(verdict, claim, sentence + ".", *notes),
            "difference": difference,
            **outlook,
            "measures": tuple(self.measures[:_MOST_MEASURES]),
            "alpha_asymptotic": self.schedule.alpha * self.asymptotic_share,
            "figure_data": look.figure() if look.figure else self._figure_of_looks(deciding),
        }

    def _needed(self) -> int | None:
        """One measure can refute a claim, but all must agree to certify it."""
        open_measures = [measure for measure in self.measures if measure.verdict == "inconclusive"]
        if not open_measures:
            return None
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
        planned = next(
            (look for look in looks if look >= max(expected, next_look, self._fewest_for_a_verdict())), looks[-1]
        )
        seconds = self._seconds_to_reach(planned)
        if seconds < _LONG_WAIT_SECONDS:
            return
        self.announced = True
        limit = self.schedule.time_limit
        ending = f"It stops at its time limit of {limit:g} s." if limit < seconds else _WAYS_TO_SHORTEN
        context.notify(f"{self.name} may need about {planned:,} replicates, or {sentences.duration(seconds)}. {ending}")


_WAYS_TO_SHORTEN = "Doubling the tolerance takes a quarter of that; time_limit= and max_replicates= stop it sooner."


def _of_component(look: Look, index: int) -> Look:
    def named(measure: Measure) -> Measure:
        return replace(measure, name=f"{measure.name} of component {index}")

    return replace(
        look,
        measures=[named(measure) for measure in look.measures],
        remark=look.remark and f"Component {index}: {look.remark}",
        detail=look.detail and f"component {index}: {look.detail}",
        side_claims={f"{claim} in component {index}": named(side) for claim, side in look.side_claims.items()},
    )
