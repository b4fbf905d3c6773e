"""Where chains start and end. The end alone has the target's law however slowly a kernel mixes, so a pin needs both."""

import copy
from dataclasses import dataclass

import numpy as np

from esseen.arguments import Floats
from esseen.baselines.pins import SizePin, series_name
from esseen.baselines.series import SeriesByName, places_of
from esseen.studies import kinds
from esseen.studies.sample import Sample
from esseen.studies.study import Study
from esseen.studies.subjects.chains import Chain
from esseen.studies.values.flattening import Form


@dataclass
class _Journey:
    """Gives the components of an exact draw, and then those of the state that `steps` steps lead to."""

    chain: Chain
    steps: int
    form: Form

    def __call__(self, rng: np.random.Generator, *count: int) -> Floats:
        state = self.chain.draw(rng, *count)
        # The start is read at once, since a step may change the state in place.
        start = self.form.read(state, len(count)).reshape(*count, -1)
        end = self.form.read(self.chain.moved(rng, state, self.steps), len(count)).reshape(*count, -1)
        return np.concatenate([start, end], axis=-1)


def journeys_of(study: Study, sample: Sample, steps: int) -> Study:
    """For a chain's study, with the components in the order of its sample."""
    chain = study.kind.chain
    assert chain is not None
    journey = _Journey(chain, steps, copy.deepcopy(sample.form))
    return study.companion(kinds.called(journey, study.kind.block), failure_rate=study.failure_rate)


def starts_and_ends(journeys: Sample, sample: Sample, old: SizePin | None = None) -> SeriesByName:
    starts, ends = np.split(journeys.columns["estimate"], 2)
    series = {}
    for index, place in enumerate(places_of(sample, old)):
        series[series_name("starts", index)] = starts[place]
        series[series_name("ends", index)] = ends[place]
    return series
