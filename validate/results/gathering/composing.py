"""Makes a result from findings and sections that no run of tests has gathered."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from esseen.checks.judging.finding import Finding
from esseen.options import RunOptions
from esseen.reports.reading import plot_key
from esseen.results.gathering.events import entry_of
from esseen.results.gathering.runs import Result, Run
from esseen.results.records import Location, StoredTable
from esseen.stats.figure import Figure


@dataclass(frozen=True)
class Exhibit:
    """Tables and plots that claim nothing, such as those of a fit. A report gives them a section."""

    title: str
    lead: str = ""
    tables: Sequence[StoredTable] = ()
    plots: Mapping[str, Figure] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)


def compose(
    settings: RunOptions,
    suite: str,
    findings: Sequence[tuple[str, Finding]],
    exhibits: Sequence[Exhibit] = (),
    started: float | None = None,
) -> Result:
    """Each finding comes with the topic under which it stands."""
    run, lines = Run(settings, started or time.time(), Path()), dict[str, int]()
    for order, (topic, finding) in enumerate(findings):
        position = [lines.setdefault(topic, len(lines)), order]
        location = Location(suite=suite, test=f"cell:{topic}", topic=topic, position=position)
        # Outside pytest, two lambdas have one name, and so may their claims.
        unique = replace(finding, label=f"{finding.label} ({order + 1})") if finding.id in run.entries else finding
        run.add({"event": "claims", "claims": [entry_of(unique, location)], "seconds": 0})
    result = run.result()
    result.summary.update({"seed": None, "command": None, "status": result.summary["status"] if findings else "pass"})
    result.summary["sections"] = [
        {
            "title": each.title,
            "lead": each.lead,
            "settings": dict(each.settings),
            "tables": list(each.tables),
            "plots": list(each.plots),
        }
        for each in exhibits
    ]
    plots = {
        plot_key(section, number): figure.to_json()
        for section, exhibit in enumerate(exhibits)
        for number, figure in enumerate(exhibit.plots.values())
    }
    return replace(result, plots=plots)
