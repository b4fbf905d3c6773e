"""Looks over a study's replicates before any interval is trusted: broken, repeated or dependent ones."""

from collections.abc import Iterable, Sequence

import numpy as np

from esseen.arguments import Floats
from esseen.intervals import clopper_pearson
from esseen.stats.measure import Measure
from esseen.stats.sentences import at_size
from esseen.studies.replicates.store import WarningSite
from esseen.studies.sample import Sample
from esseen.studies.screens.cycles import looks_like_a_pool, repeated_blocks, repeating_lag
from esseen.studies.screens.dependence import NONE, Dependence, dependence
from esseen.studies.study import Study

Drawn = Sequence[tuple[Study, Sample]]

_MOST_WARNINGS = 5
_MOST_COLUMNS = 16
_FEW_SEEDS = "If the subject seeds another generator, draw that seed from a wide range, such as rng.integers(2**32)"
_IF_ORDERED = (
    "If the rows are independent, and were only grouped or reordered, give independent=True (--independent for the "
    "command)"
)
_FOR_A_CHAIN = "Draws that depend on each other by design are for Study.runs or Study.from_chains"
_TO_ALLOW = "If some may fail, state failure_rate= where the study is made (--failure-rate for esseen assess)"
DOUBTED = "The replicates may depend on each other, though they are too few to prove it. That would void this verdict."
HUNG = "A call of the subject was still running long after the time limit, and was interrupted. It may hang."
FALSE_ALARM = 1e-9
"""Bounds the probability that one look at one size finds independent replicates dependent."""
FINISHED_ALARM = 1e-3
"""That bound for the refutation of finished results, which cannot clear a doubt with more rows."""
SUSPICION = 0.05
"""Below this bound on the p-value, a verdict waits for more replicates to clear them or to prove it."""


def breakage(study: Study, sample: Sample) -> str:
    """How many replicates broke, what the first did, and how to see it again."""
    first = int(np.argmin(sample.intact))
    text = (
        f"{sample.failed:,} of {sample.replicates:,} replicates{at_size(sample.size)} broke; the first, "
        f"number {first}, {study.source.stores[sample.size].describe_break(first)}"
    )
    if study.kind.is_finished:
        return text
    at = "" if sample.size is None else f", at={sample.size!r}"
    again = f"on a study with name={study.streams!r} and seed={study.seed}"
    return f"{text}. Replay it with study.replay({first}{at}), {again}"


def why_broken(study: Study, sample: Sample, failures: Measure | None, counted: bool) -> str:
    """What makes the broken replicates unacceptable, or nothing. They are `counted` if the claim is about them."""
    raised = study.source.stores[sample.size].incidents.first_exception
    # An exception takes a whole block with it, and so many failures at once would wreck the count behind a rate.
    if study.failure_rate and study.kind.stride > 1 and raised and raised[0] < sample.replicates:
        return (
            f"the block from replicate {raised[0]} on {raised[1]}. failure_rate= counts replicates that fail "
            "one by one, so catch the exception and return NaN in the rows concerned"
        )
    if failures and failures.verdict == "fail":
        return f"more than the stated {study.failure_rate:g} failed: {breakage(study, sample)}"
    if counted or not sample.failed:
        return ""
    if sample.failed == sample.replicates:
        return breakage(study, sample)
    return "" if study.failure_rate else f"{breakage(study, sample)}. {_TO_ALLOW}"


def failure_measure(sample: Sample, stated: float | None, level: float) -> Measure:
    interval = clopper_pearson(sample.failed, sample.replicates, level)
    return Measure(f"the failure rate{at_size(sample.size)}", interval, at_most=stated or 0.0)


def independence(study: Study, sample: Sample) -> Dependence:
    """The strongest evidence against it, with the cause and the fix."""
    if sample.replicates - sample.failed < 2:
        return NONE
    kind = study.kind
    if kind.is_finished and (kind.is_independent or is_sorted(sample.columns.values())):
        return NONE
    repeats = cycle(study, sample)
    if repeats:
        return Dependence(0.0, repeats)
    if kind.is_independent:
        return NONE
    block = study.kind.stride
    tests = []
    for key, columns in sample.columns.items():
        for component, column in zip(sample.names, columns, strict=True):
            name = repr(key) + (f" of {component}" if len(columns) > 1 else "")
            tests.append((dependence(column, sample.intact, block), name))
    for column in () if sample.control is None else sample.control.T:
        tests.append((dependence(np.nan_to_num(column), sample.intact, block), "'control'"))
    if sample.failed:
        tests.append((dependence(sample.intact.astype(float), np.ones_like(sample.intact), block), "failures"))
    (pvalue, symptom), name = min(tests)
    advice = f"Make every call start afresh from rng, with no chain that goes on from call to call. {_FOR_A_CHAIN}"
    if kind.is_finished:
        advice = f"The steps of one chain are no replicates: give them to Study.from_chains. {_IF_ORDERED}"
    elif block > 1:
        advice = (
            "Each row needs draws of its own: look for one that lacks size=count, or for rows that are sorted, "
            f"antithetic or taken from one chain. {_FOR_A_CHAIN}"
        )
    return Dependence(
        pvalue * len(tests),
        f"the replicates{at_size(sample.size)} depend on each other: in {name}, {symptom}. {advice}",
    )


def cycle(study: Study, sample: Sample) -> str:
    """How the replicates repeat themselves, with the cause and the fix; or nothing."""
    if sample.replicates - sample.failed < 2:
        return ""
    rows = sample.fields.get("estimate", next(iter(sample.fields.values())))
    advice = "Remove any seeding from the subject, and draw each replicate afresh from the rng that it is given"
    if study.kind.is_finished:
        advice = f"{_FOR_A_CHAIN}. {_IF_ORDERED}"
    if (rows == rows[0]).all() and study.source.ignores_its_stream(sample.size):
        return (
            f"all {len(rows):,} replicates are one and the same, because the subject reseeds itself or draws nothing. "
            f"{advice}; compare a deterministic result with close"
        )
    block = study.kind.stride
    if block > 1 and not sample.failed and (copies := repeated_blocks(next(iter(sample.columns.values()))[0], block)):
        return f"the replicates depend on each other: {copies:,} blocks are copies of others. {_FEW_SEEDS}"
    # A single field or component can come from a fixed seed while the rest do not.
    columns = [column for array in sample.columns.values() for column in array[:_MOST_COLUMNS]]
    for values in columns + ([rows] if rows.ndim > 1 else []):
        lag = repeating_lag(values)
        if lag:
            if lag == 1:
                advice += "" if study.kind.is_finished else f". {_FOR_A_CHAIN}"
                return (
                    "the replicates depend on each other: their values repeat in runs, as when a subject reseeds "
                    f"itself or returns the steps of one chain. {advice}"
                )
            return (
                f"the replicates depend on each other: their values repeat every {lag:,}, as when a subject reseeds "
                f"itself or reuses draws. {advice}"
            )
    return ""


def is_sorted(columns: Iterable[Floats]) -> bool:
    """Whether the rows are sorted by one of these columns. Their order then says nothing of how they were drawn.

    Each array is a column, or has one in each of its rows.
    """
    for values in columns:
        rises = (values[..., 1:] > values[..., :-1]).any(axis=-1)
        falls = (values[..., 1:] < values[..., :-1]).any(axis=-1)
        if np.any(rises != falls):
            return True
    return False


def incidents(drawn: Drawn) -> tuple[list[str], list[str]]:
    """A note for each kind of warning, with its count; and apart from them, what warnings and exceptions said."""
    said: dict[str, str] = {}
    calls: dict[str, set[tuple[object, ...]]] = {}
    for study, sample in drawn:
        found = study.source.stores[sample.size].incidents.between(0, sample.replicates)
        if found.first_exception:
            _, what, message = found.first_exception
            said.setdefault(what.removeprefix("raised "), message)
        for site, (message, indices) in found.warnings.items():
            said.setdefault(kind := _kind_of(site), message)
            call = (study.name, study.kind.stream_size(sample.size))
            calls.setdefault(kind, set()).update((*call, index) for index in indices)
    notes = [f"{len(warned):,} of the subject's calls warned: {kind}" for kind, warned in calls.items()]
    if len(notes) > _MOST_WARNINGS:
        notes[_MOST_WARNINGS:] = [f"There were {len(notes) - _MOST_WARNINGS} more kinds of warning."]
    return notes, [f"{kind}: {message}" for kind, message in said.items() if message][: _MOST_WARNINGS + 1]


def warnings_of(study: Study, sample: Sample) -> list[tuple[str, int, str]]:
    """Each kind of warning, the calls that gave it, and what it said. The commonest comes first."""
    found = study.source.stores[sample.size].incidents.between(0, sample.replicates).warnings
    kinds = [(_kind_of(site), len(indices), message) for site, (message, indices) in found.items()]
    return sorted(kinds, key=lambda each: -each[1])


def _kind_of(site: WarningSite) -> str:
    return "{} ({}:{})".format(*site)


def pooling(drawn: Drawn) -> str:
    """Draws from a small pool of seeds are independent, but their law is the pool's. That may explain a refutation."""
    unrounded = [sample for _, sample in drawn if not (sample.form.dtypes or sample.precision or sample.runs)]
    pooled = any(looks_like_a_pool(next(iter(sample.columns.values()))[0]) for sample in unrounded)
    return f"Many values come up more than once. {_FEW_SEEDS}." if pooled else ""


def first_failure(study: Study, sample: Sample) -> tuple[str, str]:
    """What happened in the first broken replicate, and apart from that its message, which no stored file may hold."""
    index = int(np.argmin(sample.intact))
    store = study.source.stores[sample.size]
    raised = store.incidents.first_exception
    message = f": {raised[2].removesuffix('.')}" if raised and raised[0] == index and raised[2] else ""
    return f"{study.kind.culprit(index)} {store.describe_break(index)}", message
