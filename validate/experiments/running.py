"""Draws every cell of an experiment, and measures it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from esseen.errors import UsageError
from esseen.experiments.design import Condition, name_of
from esseen.performance.measures import Cell
from esseen.performance.measuring import measured
from esseen.performance.table import Performance
from esseen.stats.sentences import duration
from esseen.studies.replicates.memory import free_memory
from esseen.studies.sample import Sample
from esseen.studies.screens import screening
from esseen.studies.settings import Recorder
from esseen.studies.study import Study
from esseen.studies.subjects.shared_data import KEPT_BYTES
from esseen.studies.values.fields import layout, refuse_misnamed, usable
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


def performance_of(
    name: str, rows: Sequence[Row], replicates: int, level: float, reference: str, recorder: Recorder
) -> Performance:
    """The performance in all cells. A few replicates of each come first, so that bad input shows early."""
    cells: list[Cell] = []
    cautions: list[tuple[str, str]] = []
    with contextlib.ExitStack() as in_use:
        for row in rows:
            for study in row.studies.values():
                in_use.enter_context(study.in_use())
        _try_all(rows, replicates)
        work = [sum(each.pace(None).seconds_to_reach(replicates) for each in row.studies.values()) for row in rows]
        show_done = in_use.enter_context(_progress(name, work, recorder))
        for done, row in enumerate(rows):
            for share in _draw_in_turns(list(row.studies.values()), replicates):
                show_done(done, share)
            cells += _cells(row, replicates)
            cautions += _cautions(row, replicates)
    if len({cell.group["estimand"] for cell in cells} - {""}) < 2:
        cells = [replace(cell, group={k: v for k, v in cell.group.items() if k != "estimand"}) for cell in cells]
    compared = reference if len(rows[0].studies) > 1 else None
    shown = [f"{words}{message}." for words, message in cautions[:_MOST_CAUTIONS]]
    stored = [f"{words}." for words, _ in cautions[:_MOST_CAUTIONS]]
    more = []
    if len(cautions) > _MOST_CAUTIONS:
        more.append(f"{len(cautions) - _MOST_CAUTIONS} more cells have one. See the measures failed and warned.")
    return Performance(measured(cells, level, compared), level, (), shown + more, stored + more, compared)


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


def _cells(row: Row, replicates: int) -> Iterator[Cell]:
    """One for each method and estimand. A value that is missing or impossible is NaN, and costs its row no other."""
    for method, study in row.studies.items():
        sample = study.whole_sample(replicates, None)
        names = sample.names if sample.dimension > 1 or sample.form.is_named else [""]
        for name, component in zip(names, sample.components(), strict=True):
            fields = component.fields or {"estimate": np.full(replicates, np.nan)}
            columns = {key: np.where(usable(fields, key), values, np.nan) for key, values in fields.items()}
            truth_se = 0.0
            if component.stated_truth is not None and "truth" not in columns and component.fields:
                columns["truth"] = np.broadcast_to(component.truth, replicates)
                truth_se = float(component.truth_se)
            if row.df is not None:
                columns["df"] = np.broadcast_to(row.df, replicates)
            group = row.condition | {"estimand": name, "method": method}
            seconds = {"seconds": (study.pace(None).seconds_a_call, np.nan)}
            yield Cell(group, columns | component.extras, seconds, np.arange(replicates), truth_se)


def _cautions(row: Row, replicates: int) -> Iterator[tuple[str, str]]:
    """The cautions on the methods of one condition, each with the message of an exception or warning to follow it."""
    for method, study in row.studies.items():
        sample = study.sample(replicates, None)
        where = f"{method} at {name_of(row.condition)}" if row.condition else method
        if sample.failed:
            first = int(np.argmin(sample.intact))
            what, message = screening.first_failure(study, sample)
            yield f"{where} failed in {sample.failed:,} replicates; the first, number {first}: {what}", message
        for kind, count, message in screening.warnings_of(study, sample)[:1]:
            yield f"{where} warned in {count:,} replicates: {kind}", message and f": {message.removesuffix('.')}"
        repeated = screening.cycle(study, sample)
        if repeated:
            yield f"For {where}, {repeated}", ""


@contextlib.contextmanager
def _progress(name: str, work: Sequence[float], recorder: Recorder) -> Iterator[Callable[[int, float], None]]:
    """A bar in a terminal, and otherwise a line now and then. Short work shows nothing.

    `work` is what the first replicates foretell of each condition. Its function takes the conditions that are done,
    and the share of the next.
    """
    from rich.console import Console
    from rich.progress import Progress

    wait = Wait(recorder)
    before = np.r_[0, np.cumsum(work)]
    with contextlib.ExitStack() as stack:
        bar = Progress(console=Console(stderr=True), transient=True)
        task = bar.add_task("conditions", total=before[-1])

        def show_done(conditions: int, share: float) -> None:
            done = before[conditions] + share * work[conditions]
            if wait.elapsed < QUIET_SECONDS or not 0 < done < before[-1]:
                return
            bar.update(task, completed=done)
            if not sys.stderr.isatty():
                left = duration(wait.elapsed * (before[-1] - done) / done)
                wait.report(f"{name} has done {conditions:,} of {len(work):,} conditions, and about {left} are left.")
            elif not bar.live.is_started:
                stack.enter_context(bar)

        yield show_done
