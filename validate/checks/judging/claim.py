"""A claim: all that a check states about a study, as one value. Building it draws nothing."""

import contextlib
import functools
import reprlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

from esseen.checks.judging.options import Options, schedule_of
from esseen.errors import UsageError
from esseen.stats import sentences
from esseen.stats.measure import Look, Words
from esseen.stats.planning import Cost
from esseen.stats.stopping import Schedule, StoppingRule
from esseen.studies.parameters import in_words
from esseen.studies.replicates.watchdog import interrupting_after
from esseen.studies.sample import Sample, Size
from esseen.studies.study import Study


class Allowances(Protocol):
    """What would otherwise stop a check, but can be right under the claimed law."""

    def admits_overflow(self, sample: Sample) -> bool:
        """Whether the infinite estimates of this sample are draws, and not broken replicates."""

    def admits_constant(self, sample: Sample) -> bool:
        """Whether only one outcome is possible, so that a right subject need draw nothing."""


class Target(NamedTuple):
    """A study and a size, from which each look of a claim takes one sample."""

    study: Study
    size: Size


@dataclass(frozen=True)
class Claim:
    """A claim passes when all its intervals lie inside their limits, and fails when one lies wholly outside.

    Attributes:
        check: The name of the check.
        words: What a pass certifies, with its limits, worded to follow "Certified that"; or a function that gives
            that for any tolerance.
        look: `look(level, *samples)` gives intervals that all hold together with probability 1 - level. It gets a
            sample for each target, and is called for each component of a vector estimate unless `joint`.
        tolerance: The check's tolerance, which a fixed effort may widen.
        options: Those that the user gave to the check.
        cost: What is known beforehand of the replicates that it takes. That places the looks.
        sizes: The sizes to draw at. By default the one that the option `at` picks.
        against: A second study, whose sample comes last.
        counts_failures: The claim is about the broken replicates, so they are left for `look` to judge.
        reads_texts: `look` can judge a subject that returns texts.
        reads_runs: `look` can judge the draws of runs and of stored chains.
        is_monotone_in_truth: Each measure moves one way as the truth does.
        allowances: What the claimed law allows of infinite and of constant draws.
        glance: A quicker `look`, by which a search probes its points. No verdict rests on its side claims.
        rule: Places the looks, and shares alpha among them, in place of the usual rule.
        own_schedule: The looks of a claim that esseen makes for itself, which no option or run may change.
    """

    study: Study
    check: str
    words: Words
    look: Callable[..., Look]
    tolerance: float
    options: Options = field(default_factory=lambda: Options())
    cost: Cost = field(default_factory=Cost)
    sizes: Sequence[Size] | None = None
    against: Study | None = None
    joint: bool = False
    counts_failures: bool = False
    reads_texts: bool = False
    reads_runs: bool = False
    is_monotone_in_truth: bool = False
    allowances: Allowances | None = None
    glance: Callable[..., Look] | None = None
    rule: StoppingRule | None = None
    own_schedule: Schedule | None = None

    @functools.cached_property
    def own_sizes(self) -> Sequence[Size]:
        """The sizes at which the first study is drawn."""
        return self.sizes or [self.study.size_at(self.options.get("at"))]

    @functools.cached_property
    def targets(self) -> list[Target]:
        """A second study is drawn at the last size of the first if it has that size, and otherwise at its largest."""
        targets = [Target(self.study, size) for size in self.own_sizes]
        if self.against is not None:
            last = self.own_sizes[-1]
            targets.append(Target(self.against, self.against.size_at(last if last in self.against.all_sizes else None)))
        return targets

    @functools.cached_property
    def drawings(self) -> list[Target]:
        """The targets that take calls of their own. One call of a batched study serves all its sizes."""
        by_stream = {(study, study.kind.stream_size(size)): Target(study, size) for study, size in self.targets}
        return list(by_stream.values())

    @property
    def is_finished(self) -> bool:
        """Whether all its replicates are finished results."""
        return all(study.kind.is_finished for study, _ in self.targets)

    @functools.cached_property
    def schedule(self) -> Schedule:
        if self.own_schedule:
            return self.own_schedule
        results = self.study.pace(self.own_sizes[0]).drawn if self.is_finished else None
        return schedule_of(self.options, self.study, self.cost, self.rule, results)

    @property
    def where(self) -> str:
        """The words for its size, which follow every form of the claim. A claim across sizes words them itself."""
        return "" if self.sizes else sentences.at_size(self.own_sizes[0], self.study.size_name)

    @property
    def point(self) -> str:
        """The words for the study's parameters, which come last."""
        return f", at {in_words(self.study.parameters)}" if self.study.parameters else ""

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds all steps of the claim, which thus share their replicates and one watch on the time limit."""
        time_limit = self.schedule.time_limit
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.study.run.recorder.checking(time_limit))
            stack.enter_context(interrupting_after(time_limit))
            for study in dict(self.targets):
                stack.enter_context(study.in_use([size for owner, size in self.targets if owner is study]))
            yield

    def only_drawing(self, schedule: Schedule) -> "Claim":
        """The claim with these looks, each of which draws and screens but measures nothing."""
        return replace(self, look=lambda *_: Look([]), joint=True, own_schedule=schedule)

    def sample(self, target: Target, count: int) -> Sample:
        """The first replicates of a target, as this claim reads them."""
        study, size = target
        if study.kind.gives_runs and not (self.reads_runs or self.counts_failures):
            raise UsageError(
                f"{self.check} judges single replicates, and {study.name} holds runs or chains. Their draws are for "
                "distribution, stationary, bias, mean, variance, quantile and probability. For a statistic of each "
                "run, use study.map."
            )
        sample = study.sample(count, size)
        if sample.form.texts and not (self.reads_texts or self.counts_failures):
            what = "an object" if sample.form.has_objects else "a text"
            raise UsageError(
                f"The subject returned {what}, {reprlib.repr(next(iter(sample.form.texts.values())))}, but this check "
                "needs numbers. Texts are for distribution, always and probability; or use study.map."
            )
        if sample.failed and self.allowances and "estimate" in sample:
            with_overflow = study.sample(count, size, overflow=True)
            if with_overflow.failed < sample.failed and self.allowances.admits_overflow(with_overflow):
                return with_overflow
        return sample


def require_study(study: object, check: str) -> None:
    if not isinstance(study, Study):
        raise UsageError(
            f"{check} takes a Study first, not a {type(study).__name__}. Wrap a function in Study(...), "
            "or finished results in Study.from_results(...)."
        )
