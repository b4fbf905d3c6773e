"""`esseen.report`: the folder of a run, from a script."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esseen.checks.judging.finding import Finding
from esseen.errors import UsageError
from esseen.options import DEFAULT_FOLDER, RunOptions, read_front
from esseen.performance.exhibits import tables_of
from esseen.performance.table import Performance
from esseen.reports.formats import with_error
from esseen.results.gathering.composing import Exhibit, compose
from esseen.results.outputs.publishing import publish
from esseen.results.packages import imported_by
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
    front = {name: read_front(name, each) for name, each in [("title", title), ("author", author), ("scope", scope)]}
    settings = RunOptions(
        Path(folder), title=front["title"], author=front["author"], signoff=read_front("signoff", signoff)
    )
    findings: dict[int, tuple[str, Finding]] = {}
    exhibits, cautions = [], list[str]()
    for heading, item in _headed(items, ""):
        if not isinstance(item, Finding):
            exhibits.append(_exhibit(heading, item))
        for each in [item] if isinstance(item, Finding) else item.findings if isinstance(item, Performance) else []:
            topic = (heading if each is item else heading and f"{heading}: {each.study}") or each.study
            # A finding that is given twice spent its alpha once.
            findings.setdefault(id(each), (topic, each))
        cautions += item.stored_cautions if isinstance(item, Performance) else []
    if not (findings or exhibits):
        raise UsageError(f"There is nothing to report. Give {_KINDS}.")
    result = compose(settings, "", list(findings.values()), exhibits)
    result.summary["front"]["scope"] = front["scope"]
    result.summary["cautions"] += dict.fromkeys(cautions)
    result.summary["versions"] = imported_by(sys.modules["__main__"]) | result.summary["versions"]
    return publish(result, settings.out)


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
    if (fitting := sys.modules.get("esseen.fitting")) and isinstance(item, fitting.Fit):
        fitted: Exhibit = item.exhibit
        return replace(fitted, title=heading or fitted.title)
    if (american := sys.modules.get("esseen.kernels.american")) and isinstance(item, american.Price):
        return _of_price(heading, item)
    if (solving := sys.modules.get("esseen.experiments.solving")) and isinstance(item, solving.Solution):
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
