"""`esseen.report`: the folder of a run, from a script."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.options import DEFAULT_FOLDER, read_front
from esseen.performance.exhibits import tables_of
from esseen.performance.table import Performance
from esseen.reports.formats import with_error
from esseen.results.gathering.building import Exhibit, build_result, front_of
from esseen.results.gathering.entries import entries_by_topic
from esseen.results.outputs.publishing import publish
from esseen.results.packages import imported_by
from esseen.results.provenance import Circumstances, provenance
from esseen.results.records import StoredTable

if TYPE_CHECKING:
    from esseen.kernels.american import Price

_KINDS = (
    "findings, and what Experiment.performance, Experiment.solve, esseen.assess, esseen.fit and american.price give"
)


def report(
    items: Any,
    folder: str | os.PathLike[str] = DEFAULT_FOLDER,
    *,
    title: str = "",
    author: str = "",
    signoff: str | Sequence[str] = (),
    scope: str = "",
) -> Path:
    """Write a report from a script or a notebook, with the evidence and certificate that `esseen run` writes.

    Args:
        items: Findings, performance objects, sample sizes, fits and prices: one, a list, or a mapping from headings to
            either.
        folder: Where the files go. An earlier report there is replaced, unless it has claims and this one has none.
        title: Heads the cover.
        author: Stands under the title.
        signoff: The roles of those who are to sign. Each gets a line for a name, a date and a signature.
        scope: What was tested, in your words. Blank lines part paragraphs, and LaTeX stands between \\( and \\).

    Returns:
        The path of `report.html`.

    Example:
        `esseen.report({"Bias": [finding], "All methods": performance}, "out", title="HC3 errors", author="Risk")`
    """
    if not isinstance(folder, str | os.PathLike):
        raise UsageError(f"The folder must be a path, not a {type(folder).__name__}. Put all items in one list.")
    front = front_of(
        title=read_front("title", title),
        author=read_front("author", author),
        signoff=read_front("signoff", signoff),
        scope=read_front("scope", scope),
    )
    headed = list(_headed(items, ""))
    if not headed:
        raise UsageError(f"There is nothing to report. Give {_KINDS}.")
    exhibits = [_exhibit(heading, item) for heading, item in headed if not isinstance(item, Finding)]
    cautions = [caution for _, item in headed if isinstance(item, Performance) for caution in item.stored_cautions]
    out = Path(folder)
    result = build_result(
        Circumstances.of(provenance(out), imported=imported_by(sys.modules["__main__"])),
        entries_by_topic(_findings(headed)),
        front=front,
        exhibits=exhibits,
        cautions=dict.fromkeys(cautions),
    )
    return publish(result, out)


def _findings(headed: Iterable[tuple[str, Any]]) -> list[tuple[str, Finding]]:
    """The findings among the items and within them, each with its topic. One that is given twice spent alpha once."""
    topics: dict[Finding, str] = {}
    for heading, item in headed:
        if isinstance(item, Finding):
            topics.setdefault(item, heading or item.study)
        elif isinstance(item, Performance):
            for finding in item.findings:
                topics.setdefault(finding, f"{heading}: {finding.study}" if heading else finding.study)
    return [(topic, finding) for finding, topic in topics.items()]


def _headed(items: Any, heading: str) -> Iterator[tuple[str, Any]]:
    if isinstance(items, Mapping):
        for name, each in items.items():
            yield from _headed(each, f"{heading}: {name}" if heading else str(name))
    elif isinstance(items, Iterable) and not isinstance(items, str | bytes) and not hasattr(items, "shape"):
        for each in items:
            yield from _headed(each, heading)
    else:
        yield heading, items


def _exhibit(heading: str, item: Any) -> Exhibit:
    if isinstance(item, Performance):
        return Exhibit(heading or "Simulation study", tables=tables_of(item))
    # These are slow to import, and whoever has such an item has done so.
    fitting = sys.modules.get("esseen.fitting")
    if fitting and isinstance(item, fitting.Fit):
        fitted: Exhibit = item.exhibit
        return replace(fitted, title=heading or fitted.title)
    american = sys.modules.get("esseen.kernels.american")
    if american and isinstance(item, american.Price):
        return _of_price(heading, item)
    solving = sys.modules.get("esseen.experiments.solving")
    if solving and isinstance(item, solving.Solution):
        return Exhibit(heading or f"The least {item.factor} that meets the target", item.sentence)
    raise UsageError(f"A report cannot show a {type(item).__name__}. It takes {_KINDS}.")


def _of_price(heading: str, price: "Price") -> Exhibit:
    bounds = [("lower", price.lower, price.lower_se), ("upper", price.upper, price.upper_se)]
    rows: list[list[str | float | None]] = [
        [name, with_error(value, error), f"{error:.2g}"] for name, value, error in bounds
    ]
    table: StoredTable = {
        "title": "Bounds",
        "columns": ["bound", "value", "standard error"],
        "rows": rows,
        "note": price.note,
    }
    lead = "Each bound on the price is estimated by simulation, and has its standard error."
    return Exhibit(heading or "Price of the option", lead, [table], settings=price.settings)
