"""Draws every cell of an experiment, and measures it."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from esseen.errors import UsageError
from esseen.experiments.design import Condition, name_of
from esseen.performance.measures import Cell, measures_of, relative_precision
from esseen.performance.table import Performance
from esseen.stats.sentences import duration
from esseen.studies.replicates.memory import free_memory
from esseen.studies.replicates.sources import SubjectSource
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.settings import Recorder
from esseen.studies.subjects.shared_data import KEPT_BYTES, MethodCaller
from esseen.studies.values.fields import layout, refuse_misnamed

Row = tuple[Condition, Mapping[str, SubjectSource], Any, float | None]
"""A condition, the source of each method in it, its truth, and its degrees of freedom."""

_TRIED_FIRST = 2
# A store doubles as it grows, and the measures keep the columns for plots.
_COPIES = 3
_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 5.0, 30.0
_MOST_CAUTIONS = 5


def measured(
    name: str, rows: Sequence[Row], replicates: int, level: float, reference: str, recorder: Recorder
) -> Performance:
    """A few replicates of every cell come first, so that bad input shows before the long work."""
    cells, cautions = list[Cell](), list[tuple[str, str]]()
    with _progress(name, len(rows), recorder) as advance, contextlib.ExitStack() as in_use:
        for _, sources, _, _ in rows:
            for source in sources.values():
                in_use.enter_context(source.in_use())
        _try_all(rows, replicates)
        for done, (condition, sources, truth, df) in enumerate(rows):
            _draw(sources, replicates, lambda share, done=done: advance(done + share))  # type: ignore[misc]
            samples = {method: sample_of(source, replicates, truth) for method, source in sources.items()}
            cells += _cells(condition, samples, sources, level, df, reference)
            cautions += _cautions(condition, samples, sources)
    more = [f"{len(cautions) - _MOST_CAUTIONS} more cells have such a caution."] * (len(cautions) > _MOST_CAUTIONS)
    shown = [f"{words}{message}." for words, message in cautions[:_MOST_CAUTIONS]]
    stored = [f"{words}." for words, _ in cautions[:_MOST_CAUTIONS]]
    return Performance(cells, level, cautions=shown + more, stored_cautions=stored + more)


def sample_of(source: SubjectSource, count: int, truth: Any = None) -> Sample:
    store = source.stores[None]
    return Sample.of(None, store.fields(count), ~store.broken(count), truth, store.form)


def first_failure(source: SubjectSource, index: int) -> tuple[str, str]:
    """What happened, and apart from that the exception's message, which no stored file may hold."""
    store, caller = source.stores[None], source.caller
    culprit = "generate" if isinstance(caller, MethodCaller) and caller.has_no_data_set(index) else "the method"
    raised = store.incidents.first_exception
    message = f": {raised[2].removesuffix('.')}" if raised and raised[0] == index and raised[2] else ""
    return f"{culprit} {store.describe_break(index)}", message


def _try_all(rows: Sequence[Row], replicates: int) -> None:
    forms: dict[str, tuple[str, Condition]] = {}
    needed, room = 0, free_memory()
    for done, (condition, sources, truth, _) in enumerate(rows, 1):
        for method, source in sources.items():
            source.extend(None, _TRIED_FIRST)
            sample = sample_of(source, _TRIED_FIRST, truth)
            _require_plain(method, sample)
            if sample.fields:
                form = (
                    f"{layout(sample.fields, 1)}{' named ' + ', '.join(sample.names) if sample.form.is_named else ''}"
                )
                first, where = forms.setdefault(method, (form, condition))
                if first != form:
                    raise UsageError(
                        f"The method {method!r} returns {first} at {name_of(where)}, but {form} at "
                        f"{name_of(condition)}. It must return the same form in every condition."
                    )
                if truth is not None:
                    sample.resolve("truth", truth)
            needed += _COPIES * replicates * source.stores[None].bytes_a_replicate
        if (expected := needed * len(rows) / done) > room:
            raise UsageError(
                f"The experiment is too large for memory: {replicates:,} replicates of {len(rows):,} conditions take "
                f"about {expected / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB is free. Use fewer replicates or conditions."
            )


def _require_plain(method: str, sample: Sample) -> None:
    if sample.form.texts:
        raise UsageError(f"The method {method!r} returns a text. Performance measures need numbers.")
    if sample.form.is_named:
        refuse_misnamed(sample.names, has_limits=True, who=f"The method {method!r}")


def _draw(sources: Mapping[str, SubjectSource], replicates: int, advance: Callable[[float], None]) -> None:
    """The methods take turns, on few enough data sets for all to be kept, and for the progress to show."""
    done = min(source.stores[None].count for source in sources.values())
    while done < replicates:
        size = max(getattr(source.caller, "bytes_a_data_set", 0) for source in sources.values())
        pace = sum(source.seconds_a_replicate(None) for source in sources.values())
        done += max(int(min(KEPT_BYTES / 4 / max(size, 1), _QUIET_SECONDS / max(pace, 1e-9), replicates - done)), 1)
        for source in sources.values():
            source.extend(None, done)
        advance(done / replicates)


def _cells(
    condition: Condition,
    samples: Mapping[str, Sample],
    sources: Mapping[str, SubjectSource],
    level: float,
    df: float | None,
    reference: str,
) -> Iterator[Cell]:
    columns = {method: dict(_columns(sample, df)) for method, sample in samples.items()}
    for method, by_estimand in columns.items():
        for estimand, own in by_estimand.items():
            measures, other = measures_of(own, level), columns[reference].get(estimand, {})
            if len(columns) > 1 and "estimate" in own and "estimate" in other:
                errors = [each["estimate"] - each.get("truth", 0) for each in (own, other)]
                every = np.arange(len(errors[0]))
                measures["relprec"] = relative_precision(errors[0], errors[1], (every, every))
            measures["seconds"] = sources[method].seconds_a_call, np.nan
            group = condition | ({"estimand": estimand} if estimand else {}) | {"method": method}
            yield Cell(group, own, measures)


def _columns(sample: Sample, df: float | None) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each estimand, a value for every replicate, which is NaN where it failed."""

    def padded(values: Any) -> Any:
        if not sample.failed:
            return values
        whole = np.full(sample.replicates, np.nan)
        whole[sample.intact] = values
        return whole

    names = sample.names if sample.dimension > 1 else [""]
    for name, component in zip(names, sample.components(), strict=True):
        fields = {**component.fields, **component.extras} or {"estimate": np.empty(0)}
        columns = {key: padded(values) for key, values in fields.items()}
        if component.stated_truth is not None and "truth" not in columns and component.fields:
            columns["truth"] = np.broadcast_to(component.truth, sample.replicates)
        yield name, columns | ({} if df is None else {"df": np.broadcast_to(df, sample.replicates)})


def _cautions(
    condition: Condition, samples: Mapping[str, Sample], sources: Mapping[str, SubjectSource]
) -> Iterator[tuple[str, str]]:
    """Each with any message of an exception that follows it."""
    for method, sample in samples.items():
        where = f"{method} at {name_of(condition)}" if condition else method
        if sample.failed:
            first = int(np.argmin(sample.intact))
            what, message = first_failure(sources[method], first)
            yield f"{where} failed in {sample.failed:,} replicates; the first, number {first}: {what}", message
        if repeated := screening.cycle(sources[method], sample):
            yield f"For {where}, {repeated}", ""


@contextlib.contextmanager
def _progress(name: str, total: int, recorder: Recorder) -> Iterator[Callable[[float], None]]:
    """A bar in a terminal, and otherwise a line now and then. Short work shows nothing."""
    from rich.console import Console
    from rich.progress import Progress

    started, next_line = time.monotonic(), _QUIET_SECONDS
    with contextlib.ExitStack() as stack:
        bar = Progress(console=Console(stderr=True), transient=True)
        task = bar.add_task("conditions", total=total)

        def advance(done: float) -> None:
            nonlocal next_line
            if (elapsed := time.monotonic() - started) > next_line:
                if sys.stderr.isatty():
                    stack.enter_context(bar)
                    next_line = np.inf
                else:
                    left = duration(elapsed * (total - done) / done)
                    recorder.notify(
                        f"{name} has done {int(done):,} of {total:,} conditions, and about {left} are left."
                    )
                    next_line = elapsed + _SECONDS_BETWEEN_LINES
            bar.update(task, completed=done)

        yield advance
