"""The result of a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, cast

from esseen.reports.words import next_step
from esseen.stats.figure import Figure
from esseen.stats.judgement import Accuracy, Judgement
from esseen.stats.measure import Measure, Verdict, finite_or_none
from esseen.stats.sentences import headline
from esseen.studies.settings import default_settings

if TYPE_CHECKING:
    import xarray as xr

EXPECTATIONS = ("pass", "fail", "inconclusive", "broken")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Finding:
    """A verdict with its evidence. It is true when the outcome is the expected one.

    Attributes:
        verdict: "pass", "fail" or "inconclusive".
        broken: The verdict is "fail" because replicates broke, which refutes nothing.
        claim: What a pass certifies, with its limits.
        difference: If it passed, any difference from the stated value that was proved all the same.
        sentence: The verdict, the claim and what was measured, in plain words.
        cautions: Those of the notes that the whole run repeats.
        notes: Advice, warnings and further results.
        messages: What the subject's exceptions and warnings said. They may hold secrets, so no file gets them.
        alpha: Bounds the probability, over the choice of seed, that the verdict is a wrong pass or a wrong fail.
        alpha_asymptotic: The part of alpha that rests on a large-sample approximation.
        measures: The intervals against their limits, the one that settled the verdict first.
        holds_on: If a search passed, the share of the range that its claim speaks of. None if that is only its points.
        needed: If inconclusive, about how many replicates would decide the claim, or None if that cannot be told.
            For stored chains it counts batches, and the sentence gives the draws.
        certified: If inconclusive, the tolerance at which the replicates drawn would pass, or None.
        cause: Why there is no pass or refutation, or "". The replicates were "broken" or "dependent"; it reached its
            "time_limit", its "max_replicates" or the end of finished "results"; its "reference" law is at fault; or it
            is "undecidable" by any number.
        parameters: For a study with `over=`, the point that was refuted or left undecided.
        asked: If a fixed effort passed it at wider limits, the tolerance that was asked for. Otherwise None.
        known: The known bug that the claim was marked with, or "".
        accuracy: The spread, RMSE and mean width of the study at the claim's largest size, for a history.
        phrases: For a report: the claim as it was "asked", and the replicates "drawn" and "needed", in words.
    """

    study: str
    check: str
    label: str
    verdict: Verdict
    expected: str
    claim: str
    sentence: str
    tolerance: float
    broken: bool = False
    replicates: int = 0
    alpha: float = 0.0
    alpha_asymptotic: float = 0.0
    measures: tuple[Measure, ...] = ()
    difference: str = ""
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    needed: int | None = None
    certified: float | None = None
    cause: str = ""
    asked: float | None = None
    holds_on: float | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    title: str = ""
    statement: str = ""
    source: str = ""
    reason: str = ""
    known: str = ""
    figure_data: Figure | None = None
    accuracy: tuple[Accuracy, ...] = ()
    phrases: Mapping[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The name of the claim in a run: study/check/label."""
        return f"{self.study}/{self.check}/{self.label}"

    @property
    def headline(self) -> str:
        """What was proved, in one line."""
        return headline(self.outcome, self.claim, self.difference)

    @property
    def outcome(self) -> str:
        """The verdict, or "broken" if broken replicates caused it."""
        return "broken" if self.broken else self.verdict

    @property
    def limit(self) -> str:
        """The `cause` if it is one that more time or replicates would remove, and otherwise empty."""
        return self.cause if self.cause in ("time_limit", "max_replicates", "results") else ""

    @property
    def as_expected(self) -> bool:
        """Whether the outcome is the one in `expect`."""
        return self.outcome == self.expected

    @property
    def standing(self) -> str:
        """Where a run counts it: "certified", "control", "known" (a known bug), "inconclusive" or "failed"."""
        if self.as_expected and self.known:
            return "known"
        if self.as_expected:
            return "certified" if self.expected == "pass" else "control"
        return "inconclusive" if self.verdict == "inconclusive" else "failed"

    @property
    def figure(self) -> "xr.Dataset | None":
        """The data of the figure."""
        return self.figure_data.to_dataset() if self.figure_data else None

    def __bool__(self) -> bool:
        if not self.as_expected:
            default_settings().recorder.on_false_assert(self)
        return self.as_expected

    def __repr__(self) -> str:
        expected = "" if self.as_expected and self.expected == "pass" else f" (expected {self.expected})"
        if self.known:
            expected = f" (known bug: {self.known})"
        lines = [f"{self.verdict.upper()}{expected} {self.id}: {self.sentence}"]
        if self.known and self.verdict == "pass":
            lines.append(next_step(self.to_json()))
        return "\n  ".join([*lines, *self.notes, *self.messages])

    def _repr_html_(self) -> str:
        from esseen.reports.page import render_claim  # Only a notebook needs the templates here.

        return render_claim(self.to_json(), self.figure_data.to_json() if self.figure_data else None)

    def to_json(self) -> Judgement:
        """The finding as summary.json holds it."""
        same_names = cast(Judgement, {name: getattr(self, name) for name in Judgement.__annotations__})
        return {
            **same_names,
            "title": self.title or self.headline,
            "cautions": list(self.cautions),
            "certified": finite_or_none(self.certified),
            "notes": list(self.notes),
            "accuracy": list(self.accuracy),
            "phrases": dict(self.phrases),
            "settings": dict(self.settings),
            "measures": [measure.to_json() for measure in self.measures],
        }
