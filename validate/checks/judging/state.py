"""What the looks of a claim have found so far. Each step gives a new state, so a claim can wait between two looks."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Literal, NamedTuple

from esseen.stats.measure import Look, Measure, Verdict, verdict_of
from esseen.stats.widening import Widened
from esseen.studies.sample import Sample
from esseen.studies.screens.dependence import Dependence
from esseen.studies.screens.screening import SUSPICION

Stop = Literal["", "decided", "broken", "dependent", "time_limit", "max_replicates", "results", "undecidable"]
"""Why a claim takes no further look, or "" while it goes on."""

_VACUOUS = "its limits exclude no possible value, so a pass would say nothing. Give narrower limits"


class State(NamedTuple):
    """The state of a claim after a look. `State()` is that before the first.

    Attributes:
        samples: One for each target of the claim.
        breakage: What makes their broken replicates unacceptable, if anything.
        doubts: The evidence against the independence of each, from the latest screen.
        is_screened: That screen was of these very samples.
        looks: What the check made of the samples, for each component.
        measures: Those of the looks and of any stated failure rates, the one that settles the verdict first.
        history: The measures of each look, by its replicates.
        bounds: The least `Look.bounds` so far.
        difference: What is proved to differ from the stated value, within the tolerance as it may be.
        is_asymptotic: Some interval of the check rests on a large-sample approximation.
        widened: The pass of a fixed effort that has not decided the claim.
        lead: The measure that keeps a fixed effort from passing, since it points outside the asked limits.
        followed_a_lead: Some look had such a measure.
        is_out_of_time: The time limit came before the replicates of a further look.
        seconds_to_measure: What the latest look took, beside the drawing.
    """

    stop: Stop = ""
    replicates: int = 0
    samples: Sequence[Sample] = ()
    breakage: str = ""
    doubts: Sequence[Dependence] = ()
    is_screened: bool = False
    looks: Sequence[Look] = ()
    measures: Sequence[Measure] = ()
    history: Mapping[int, Sequence[Measure]] = MappingProxyType({})
    bounds: int | None = None
    difference: str = ""
    is_asymptotic: bool = False
    widened: Widened | None = None
    lead: Measure | None = None
    followed_a_lead: bool = False
    is_out_of_time: bool = False
    seconds_to_measure: float = 0.0

    @property
    def verdict(self) -> Verdict:
        """What the intervals say at the asked limits, whether or not they can be trusted yet."""
        return verdict_of(self.measures)

    @property
    def is_suspect(self) -> bool:
        """Whether the replicates may depend on each other, so that a verdict should wait for more."""
        return any(doubt.pvalue * len(self.doubts) < SUSPICION for doubt in self.doubts)

    @property
    def is_vacuous(self) -> bool:
        own = [measure for look in self.looks for measure in look.measures]
        return bool(own) and all(measure.excludes_nothing for measure in own)

    @property
    def is_hopeless(self) -> bool:
        """Whether no number of replicates could decide the claim."""
        return self.is_vacuous or any(look.hopeless for look in self.looks)

    @property
    def obstacle(self) -> str:
        """Why there can be no pass, unless the claim is refuted anyway."""
        if self.verdict == "fail":
            return ""
        if self.is_vacuous:
            return _VACUOUS
        return next((look.obstacle for look in self.looks if look.obstacle), "")
