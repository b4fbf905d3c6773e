"""Pins a study: draws it at each size, and records what later runs are compared with."""

import math
from dataclasses import dataclass, field, replace

from esseen.baselines.guards import kinds
from esseen.baselines.guards.choosing import LESSER_EFFORT, Chooser
from esseen.baselines.guards.cuts import Rounding
from esseen.baselines.mixing import journeys_of, starts_and_ends
from esseen.baselines.pins import Pin, SizePin
from esseen.baselines.series import (
    SeriesByName,
    is_estimator,
    names_of,
    open_ends_of,
    pack,
    series_of,
    truth_of,
)
from esseen.checks.judging import policy
from esseen.checks.judging.claim import Claim
from esseen.checks.judging.progress import last_state
from esseen.errors import Unreadable
from esseen.stats import sentences
from esseen.stats.measure import Look
from esseen.stats.stopping import ALPHA, doublings
from esseen.studies.sample import Sample, Size
from esseen.studies.study import Study

_EFFORT = 2**18
_FIRST_SCREENED = 64
_MOST_COMPONENTS = 100
_A_STATISTIC = "A statistic of each replicate, from study.map, can be pinned"
# The stored replicates, by the most series of numbers that a study may have for them. The last serve only to
# tell whether the study still gives them.
_STORED = {3: 2**13, 48: 2**12, math.inf: 2**5}


@dataclass(frozen=True)
class _Drawn:
    """The replicates of one size. A chain also has `journeys` of `steps` steps, which are not stored."""

    sample: Sample
    series: SeriesByName
    journeys: SeriesByName = field(default_factory=dict)
    steps: int | None = None


class _Unpinnable(Exception):
    """Its text says why, worded to follow "because"."""


def pin(study: Study) -> Pin:
    """What later runs need of the study. A size that cannot be pinned is left out, and the pin says why."""
    if study.kind.gives_runs:
        return Pin(study.name, study.seed, unpinned=f"its draws depend on each other. {_A_STATISTIC}")
    sizes: list[Size] = [*sorted(study.sizes)] if study.sizes else [None]
    # Where one call serves all sizes, the smaller ones cost nothing more.
    apart = study.kind.block is None
    drawn = []
    unpinned = ""
    with study.in_use(sizes):
        for size in sizes:
            try:
                drawn.append(_draw(study, size, LESSER_EFFORT if apart and size != sizes[-1] else _EFFORT))
            except _Unpinnable as why:
                unpinned = str(why)
            except Unreadable:
                unpinned = f"its outcomes are not numbers of one shape. {_A_STATISTIC}"
    if not drawn:
        return Pin(study.name, study.seed, unpinned=unpinned)
    numbers = sum(values.dtype != bool for each in drawn for values in each.series.values())
    stored = next(count for most, count in _STORED.items() if numbers <= most)
    alpha = ALPHA * kinds.BASELINE_SHARE / len(drawn)
    pinned = tuple(_pin_size(study, each, alpha, stored) for each in drawn)
    return Pin(study.name, study.seed, unpinned=unpinned, sizes=pinned)


def lesser_promise(pin: Pin) -> str:
    """What a pin with fewer replicates than usual guards at its largest size. Nothing for any other."""
    if not pin.sizes or pin.sizes[-1].replicates >= _EFFORT:
        return ""
    size = pin.sizes[-1]
    promise = f"{size.replicates:,} replicates, and guards only that {kinds.promise(size.guards)}"
    guarded = {guard.kind for guard in size.guards}
    if "law" in guarded and guarded.isdisjoint({"rmse", "variance"}):
        promise += f". It has no guard on the {'RMSE' if size.estimator else 'variance'}"
    return promise


def _draw(study: Study, size: Size, usual: int) -> _Drawn:
    sample = _sample(study, size, usual)
    series = series_of(study, sample)
    if len(series) == 1:
        raise _Unpinnable("it returns no estimate, interval or p-value")
    if study.kind.chain is None:
        return _Drawn(sample, series)
    # After all its steps a chain has nearly forgotten its start, and so has a somewhat slower one.
    steps = max(study.kind.chain.steps // 2, 1)
    journeys = journeys_of(study, sample, steps)
    travelled = _sample(journeys, None, LESSER_EFFORT, 2 * _MOST_COMPONENTS)
    return _Drawn(sample, series, starts_and_ends(travelled, sample), steps)


def _sample(study: Study, size: Size, usual: int, most_components: int = _MOST_COMPONENTS) -> Sample:
    """All finished results, or the run's fixed effort, or else the usual one. Each doubling is screened."""

    def look(level: float, sample: Sample) -> Look:
        if sample.form.texts:
            raise _Unpinnable("it returns texts, which have no figures to compare")
        if sample.dimension > most_components:
            raise _Unpinnable(
                f"it has {sample.dimension:,} components, and a pin holds {_MOST_COMPONENTS}. "
                "Split it into several studies"
            )
        return Look([])

    wanted = study.pace(size).drawn if study.kind.is_finished else study.run.replicates or usual
    schedule = doublings(wanted if study.kind.is_finished else _FIRST_SCREENED, wanted)
    schedule = replace(schedule, time_limit=study.run.time_limit or math.inf, effort=wanted)
    claim = Claim(study, "pin", "", look, 0.0, sizes=[size], joint=True, reads_texts=True, own_schedule=schedule)
    with claim.in_use():
        name = f"Pinning {study.name}{sentences.at_size(size)}"
        state = last_state(claim, name, "--replicates sets fewer, which guard less.")
    if state.stop == "time_limit":
        raise _Unpinnable(
            f"the time limit allowed {study.pace(size).drawn:,} of its {wanted:,} replicates{sentences.at_size(size)}. "
            "--replicates sets fewer"
        )
    if state.stop in ("broken", "dependent"):
        raise _Unpinnable(state.breakage or policy.proved_dependence(claim, state))
    return state.samples[0]


def _pin_size(study: Study, drawn: _Drawn, alpha: float, stored: int) -> SizePin:
    sample = drawn.sample
    series = drawn.series | drawn.journeys
    dimension = sample.dimension
    # Fixed before the guards are chosen: a series has at most four, values eight more, and a pair of components one.
    level = alpha / (4 * len(series) + 8 * dimension + dimension * (dimension - 1) // 2)
    # A later run must fit its own interval and noise beside the baseline's, and may have no more replicates than it.
    scarce = study.kind.is_finished or sample.replicates < LESSER_EFFORT
    roundings = [Rounding.of(component) for component in sample.components()]
    chosen = tuple(Chooser(series, roundings, level, 3.2 if scarce else 2.3).all(is_estimator(sample)))
    packed = {name: pack(values[:stored]) for name, values in drawn.series.items()}
    return SizePin(
        size=sample.size,
        replicates=sample.replicates,
        figures=kinds.figures_of(series, chosen, dimension, names_of(sample)),
        dimension=dimension,
        estimator=is_estimator(sample),
        fields=tuple(sorted(sample.fields)),
        truth=truth_of(sample),
        guards=chosen,
        stored=packed if sample.intact[:stored].all() else {},
        names=names_of(sample),
        steps=drawn.steps,
        open_ends=open_ends_of(sample.components()),
    )
