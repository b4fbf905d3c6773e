"""Calls a check's `look` on each component: at one level to pass the claim, and at another to refute it.

A wrong pass takes a miss of one limit, that of the measure which is truly outside, on its one side. So a pass
divides its level among no components, measures or sides (an intersection-union test). A refutation needs to, and so
does a pass that moves each limit out to its own interval.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from esseen.checks.judging.claim import Claim
from esseen.checks.judging.state import State
from esseen.errors import UsageError
from esseen.intervals import E_PROCESS
from esseen.stats import sentences
from esseen.stats.measure import Look, Measure
from esseen.studies.sample import Sample


class Looked(NamedTuple):
    """The looks that settle the verdict, any difference from a stated value that is proved, and the least bounds."""

    looks: list[Look]
    difference: str
    bounds: int | None


def look(claim: Claim, state: State, to_pass: float, to_refute: float, may_widen: bool, among_others: bool) -> Looked:
    """Measure the state's samples.

    Args:
        may_widen: A fixed effort has been spent, so a pass may move the limits.
        among_others: The claim has further measures, whose limits would each move by itself.
    """
    groups = _groups(claim, state.samples)

    @functools.cache
    def at(level: float) -> list[Look]:
        return _named([claim.look(level, *group) for group in groups], state.samples[0])

    def wide() -> list[Look]:
        return at(to_refute / len(groups))

    if may_widen and (among_others or any(each.per_tolerance is None for each in _measures(wide()))):
        together = at(min(to_pass, to_refute) / len(groups))
        return Looked(wide() if _refutes(wide()) else together, _difference(wide()), state.bounds)
    bounds = state.bounds or _least_bounds(wide())
    narrow = at(min(to_pass, 0.25) * bounds)
    while _least_bounds(narrow) < bounds:
        bounds = _least_bounds(narrow)
        narrow = at(min(to_pass, 0.25) * bounds)
    # The wide intervals hold the narrow ones, and so can refute nothing that those do not.
    if not (_refutes(narrow) or _difference(narrow)):
        return Looked(narrow, "", bounds)
    if _refutes(wide()) or any(measure.verdict == "fail" for measure in _measures(narrow)):
        return Looked(wide(), _difference(wide()), bounds)
    return Looked([replace(each, side_claims={}) for each in narrow], _difference(wide()), bounds)


def of_each(claim: Claim, samples: Sequence[Sample], level: float) -> list[Look]:
    """The look of each component, each at this level."""
    return _named([claim.look(level, *group) for group in _groups(claim, samples)], samples[0])


def lead(claim: Claim, samples: Sequence[Sample], level: float) -> Measure | None:
    """A measure that points outside the asked limits: at this mild level, it would refute the claim."""
    looks = of_each(claim, samples, level if claim.joint else level / samples[0].dimension)
    for measure in [*_measures(looks), *(side for each in looks for side in each.side_claims.values())]:
        # The limit of a p-value over all looks is alpha itself, whatever the level of a look.
        is_small = measure.interval.method == E_PROCESS and measure.interval.estimate < level
        if is_small or measure.verdict == "fail":
            return measure
    return None


def _groups(claim: Claim, samples: Sequence[Sample]) -> list[Sequence[Sample]]:
    """The samples for each call of the check's `look`."""
    shapes = dict(samples[0].form.parts or ())
    for sample in samples[1:]:
        for part, shape in sample.form.parts or ():
            if shapes.get(part, shape) != shape:
                raise UsageError(f"One side has shape {shapes[part]}, and the other {shape}. Give both the same.")
        for part, axes in sample.form.axes.items():
            samples[0].form.require_axes("What it is compared with", axes, part)
    if claim.joint:
        return [samples]
    if len({sample.dimension for sample in samples}) > 1:
        raise UsageError("The estimates must have as many components at each size, and in each study compared.")
    return _matched(samples)


def _least_bounds(looks: Sequence[Look]) -> int:
    return min(each.bounds for each in looks)


def _difference(looks: Sequence[Look]) -> str:
    return sentences.difference(_measures(looks))


def _matched(samples: Sequence[Sample]) -> list[Sequence[Sample]]:
    """The same component of each sample: by name where they have names, and otherwise by place."""
    first = samples[0]
    columns = []
    for sample in samples:
        components = sample.components()
        if first.form.is_named and sample.form.is_named and sample.names != first.names:
            if set(sample.names) != set(first.names):
                raise UsageError(f"The studies must name the same components, not {first.names} and {sample.names}.")
            by_name = dict(zip(sample.names, components, strict=True))
            components = [by_name[name] for name in first.names]
        columns.append(components)
    return list(zip(*columns, strict=True))


def _measures(looks: Sequence[Look]) -> list[Measure]:
    return [measure for look in looks for measure in look.measures]


def _refutes(looks: Sequence[Look]) -> bool:
    return any(each.verdict == "fail" for look in looks for each in [*look.measures, *look.side_claims.values()])


def _named(looks: list[Look], sample: Sample) -> list[Look]:
    if len(looks) == 1:
        return looks
    remarks_differ = len({look.remark for look in looks}) > 1
    return [_of_component(look, name, remarks_differ) for look, name in zip(looks, sample.names, strict=True)]


def _of_component(look: Look, name: str, remarks_differ: bool) -> Look:
    def named(measure: Measure) -> Measure:
        return replace(measure, name=f"{measure.name} of {name}")

    return replace(
        look,
        measures=[named(measure) for measure in look.measures],
        remark=f"For {name}: {look.remark}" if look.remark and remarks_differ else look.remark,
        component=name,
        side_claims={f"{claim} in {name}": named(side) for claim, side in look.side_claims.items()},
    )
