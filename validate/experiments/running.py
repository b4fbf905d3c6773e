"""Draws every cell of an experiment, and measures it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from esseen.errors import UsageError
from esseen.experiments.design import Condition, name_of
from esseen.performance.measures import Cell, measures_of, relative_precision
from esseen.performance.table import Performance
from esseen.stats.sentences import duration
from esseen.studies.replicates.memory import free_memory
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.settings import Recorder
from esseen.studies.study import Study
from esseen.studies.subjects.shared_data import KEPT_BYTES
from esseen.studies.values.fields import layout, refuse_misnamed
from esseen.studies.waiting import QUIET_SECONDS, Wait

_TRIED_FIRST = 2
# A store doubles as it grows, and the measures keep the columns for plots.
_COPIES = 3
_MOST_CAUTIONS = 5


class Row(NamedTuple):
    """A condition, the study of each method in it, and its degrees of freedom."""

    condition: Condition
    studies: Mapping[str, Study]
    df: float | None


def measured(
    name: str, rows: Sequence[Row], replicates: int, level: float, reference: str, recorder: Recorder
) -> Performance:
    """The performance in all cells. A few replicates of each come first, so that bad input shows early."""
    cells: list[Cell] = []
    cautions: list[tuple[str, str]] = []
    with _progress(name, len(rows), recorder) as show_done, contextlib.ExitStack() as in_use:
        for row in rows:
            for study in row.studies.values():
                in_use.enter_context(study.in_use())
        _try_all(rows, replicates)
        for done, row in enumerate(rows):
            for share in _draw_in_turns(list(row.studies.values()), replicates):
                show_done(done + share)
            samples = {method: study.sample(replicates, None) for method, study in row.studies.items()}
            cells += _cells(row, samples, level, reference)
            cautions += _cautions(row, samples)
    shown = [f"{words}{message}." for words, message in cautions[:_MOST_CAUTIONS]]
    stored = [f"{words}." for words, _ in cautions[:_MOST_CAUTIONS]]
    more = []
    if len(cautions) > _MOST_CAUTIONS:
        more.append(f"{len(cautions) - _MOST_CAUTIONS} more cells have such a caution.")
    return Performance(cells, level, cautions=shown + more, stored_cautions=stored + more)


def _try_all(rows: Sequence[Row], replicates: int) -> None:
    """Refuse a method whose form varies with the condition, and an experiment that would not fit in memory."""
    forms: dict[str, tuple[str, Condition]] = {}
    needed = 0
    room = free_memory()
    for done, row in enumerate(rows, 1):
        for method, study in row.studies.items():
            sample = study.sample(_TRIED_FIRST, None)
            _require_plain(method, sample)
            if sample.fields:
                form = layout(sample.fields, 1)
                if sample.form.is_named:
                    form += f" named {', '.join(sample.names)}"
                first, where = forms.setdefault(method, (form, row.condition))
                if first != form:
                    raise UsageError(
                        f"The method {method!r} returns {first} at {name_of(where)}, but {form} at "
                        f"{name_of(row.condition)}. It must return the same form in every condition."
                    )
                if study.truth is not None:
                    sample.resolve("truth", study.truth)
            needed += _COPIES * replicates * study.pace(None).bytes_a_replicate
        expected = needed * len(rows) / done
        if expected > room:
            raise UsageError(
                f"The experiment is too large for memory: {replicates:,} replicates of {len(rows):,} conditions take "
                f"about {expected / 1e9:,.1f} GB, and {room / 1e9:,.1f} GB is free. Use fewer replicates or conditions."
            )


def _require_plain(method: str, sample: Sample) -> None:
    if sample.form.texts:
        raise UsageError(f"The method {method!r} returns a text. Performance measures need numbers.")
    if sample.form.is_named:
        refuse_misnamed(sample.names, has_limits=True, who=f"The method {method!r}")


def _draw_in_turns(studies: Sequence[Study], replicates: int) -> Iterator[float]:
    """Draw the methods of a condition, and yield the share done after each turn.

    A turn has few enough data sets for all to be kept, and for the progress to show.
    """
    done = min(study.pace(None).drawn for study in studies)
    while done < replicates:
        paces = [study.pace(None) for study in studies]
        kept = KEPT_BYTES / 4 / max(1, *(pace.bytes_a_data_set for pace in paces))
        timely = QUIET_SECONDS / max(sum(pace.seconds for pace in paces), 1e-9)
        done += max(int(min(kept, timely, replicates - done)), 1)
        for study in studies:
            study.reach(done, None)
        yield done / replicates


def _cells(row: Row, samples: Mapping[str, Sample], level: float, reference: str) -> Iterator[Cell]:
    columns = {method: dict(_columns(sample, row.df)) for method, sample in samples.items()}
    for method, by_estimand in columns.items():
        for estimand, own in by_estimand.items():
            measures = measures_of(own, level)
            other = columns[reference].get(estimand, {})
            if len(columns) > 1 and "estimate" in own and "estimate" in other:
                errors = [each["estimate"] - each.get("truth", 0) for each in (own, other)]
                every = np.arange(len(errors[0]))
                measures["relprec"] = relative_precision(errors[0], errors[1], (every, every))
            measures["seconds"] = row.studies[method].pace(None).seconds_a_call, np.nan
            group = row.condition | ({"estimand": estimand} if estimand else {}) | {"method": method}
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


def _cautions(row: Row, samples: Mapping[str, Sample]) -> Iterator[tuple[str, str]]:
    """The cautions on the methods of one condition, each with the message of any exception that follows it."""
    for method, sample in samples.items():
        where = f"{method} at {name_of(row.condition)}" if row.condition else method
        if sample.failed:
            first = int(np.argmin(sample.intact))
            what, message = screening.first_failure(row.studies[method], sample)
            yield f"{where} failed in {sample.failed:,} replicates; the first, number {first}: {what}", message
        repeated = screening.cycle(row.studies[method], sample)
        if repeated:
            yield f"For {where}, {repeated}", ""


@contextlib.contextmanager
def _progress(name: str, total: int, recorder: Recorder) -> Iterator[Callable[[float], None]]:
    """A bar in a terminal, and otherwise a line now and then. Short work shows nothing."""
    from rich.console import Console
    from rich.progress import Progress

    wait = Wait(recorder)
    with contextlib.ExitStack() as stack:
        bar = Progress(console=Console(stderr=True), transient=True)
        task = bar.add_task("conditions", total=total)

        def show_done(done: float) -> None:
            bar.update(task, completed=done)
            if done == total:
                return
            if not sys.stderr.isatty():
                left = duration(wait.elapsed * (total - done) / done)
                wait.report(f"{name} has done {int(done):,} of {total:,} conditions, and about {left} are left.")
            elif wait.elapsed > QUIET_SECONDS and not bar.live.is_started:
                stack.enter_context(bar)

        yield show_done
