"""How a check takes its samples from a study."""

import reprlib
from dataclasses import dataclass
from typing import Protocol

from esseen.errors import UsageError
from esseen.studies.sample import Sample, Size
from esseen.studies.screens import screening
from esseen.studies.screens.dependence import NONE, Dependence
from esseen.studies.study import Study


class Allowances(Protocol):
    """What would otherwise stop a check, but can be right under the claimed law."""

    def admits_overflow(self, sample: Sample) -> bool:
        """Whether the infinite estimates of this sample are draws, and not broken replicates."""

    def admits_constant(self, sample: Sample) -> bool:
        """Whether only one outcome is possible, so that a right subject need draw nothing."""


@dataclass(frozen=True)
class Reading:
    """The fields are those of `judge`."""

    counts_failures: bool
    reads_texts: bool
    allowances: Allowances | None

    def sample(self, study: Study, count: int, size: Size) -> Sample:
        sample = study.sample(count, size)
        if sample.form.texts and not (self.reads_texts or self.counts_failures):
            raise UsageError(
                f"The subject returned a text, {reprlib.repr(next(iter(sample.form.texts.values())))}, but this check "
                "needs numbers. Texts are for distribution, always and probability."
            )
        if sample.failed and self.allowances and "estimate" in sample:
            widened = study.sample(count, size, overflow=True)
            if widened.failed < sample.failed and self.allowances.admits_overflow(widened):
                return widened
        return sample

    def independence(self, study: Study, sample: Sample) -> Dependence:
        found = screening.independence(study, sample)
        return NONE if not found.pvalue and self.allowances and self.allowances.admits_constant(sample) else found
