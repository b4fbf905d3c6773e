"""Several runs side by side: what changed and when, and each measure across the runs."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from esseen.reports import words
from esseen.reports.accuracy import STANDARD_ERRORS, Move, Trend, trends_of
from esseen.reports.canvas import DOTTED, NOISE, WARNING, Axis, Floats, Plot, linear
from esseen.reports.formats import by_value
from esseen.reports.page import templates
from esseen.reports.reading import Evidence, summary_of

Record = dict[str, Any]
Course = dict[int, Record]
"""One claim, or one of its measures, by the index of each run that has it."""

_MOST_PLOTS = {"changed": 200, "steady": 300, "controls": 100}
_MOST_TRENDS = 300
_LONGEST_TICK = 12
_OPEN_ENDS = {"estimate": np.nan, "lower": -np.inf, "upper": np.inf, "at_least": -np.inf, "at_most": np.inf}
_DATE_FORMS = ("%d %b", "%d %b %H:%M", "%d %b %H:%M:%S")


@dataclass(frozen=True)
class Step:
    """What became different in one run. `changes` has each claim as it was when last made, and as it is.

    `restated` are the claims that kept their verdicts under other terms.
    """

    run: Record
    changes: list[tuple[Record, Record]]
    added: list[Record]
    absent: list[Record]
    restated: list[Record]
    moves: list[Move]


class Source(NamedTuple):
    """A run, with its name and the address of its report."""

    evidence: Evidence
    name: str = ""
    link: str = ""


def render_history(sources: Sequence[Source]) -> str:
    runs: list[Record] = [summary_of(evidence) | {"name": name, "link": link} for evidence, name, link in sources]
    runs.sort(key=lambda run: run["timings"]["started"])
    courses: dict[str, Course] = {}
    for index, (run, label) in enumerate(zip(runs, _labels(runs), strict=True)):
        run |= {"label": label, "trouble": "broken" if run["problems"] else "partial" if run["partial"] else ""}
        run["renewed"] = words.renewed_pins(run.get("baseline") or {})
        for claim in run["claims"]:
            courses.setdefault(claim["id"], {})[index] = claim
    groups: dict[str, list[Course]] = {name: [] for name in _MOST_PLOTS}
    for _, course in sorted(courses.items(), key=lambda item: by_value(item[0])):
        has_changed = len({words.outcome(claim) for claim in course.values()}) > 1
        groups["controls" if _is_control(course[max(course)]) else "changed" if has_changed else "steady"].append(
            course
        )
    of_claims = {course[max(course)]["study"] for course in groups["changed"] + groups["steady"]}
    trends = [trend for trend in trends_of(runs) if trend.study in of_claims]
    moves = [move for trend in trends for move in trend.moves()]
    steps = [_step(runs, index, list(courses.values()), moves) for index in range(len(runs) - 1, 0, -1)]
    plots = {name: _plots(runs, group, _MOST_PLOTS[name]) for name, group in groups.items()}
    moved = {move.trend.study for move in moves}
    trends.sort(key=lambda trend: (trend.study not in moved, by_value(trend.study)))
    page = templates().get_template("history.html")
    return page.render(
        runs=runs,
        steps=steps,
        plots=plots,
        conclusion=_conclusion(steps),
        trends=[(trend, _trend_plot(runs, trend).markup()) for trend in trends[:_MOST_TRENDS]],
        all_trends=len(trends),
        has_moves=bool(moves),
        standard_errors=STANDARD_ERRORS,
    )


def _conclusion(steps: Sequence[Step]) -> str:
    changed = {claim["id"] for step in steps for _, claim in step.changes}
    grown = {move.trend.study for step in steps for move in step.moves if move.change > 0}
    restated = {claim["id"] for step in steps for claim in step.restated}
    verdicts = words.counted(len(changed), "claim changed its verdict", "claims changed their verdicts")
    others = [f"the error or width of {words.counted(len(grown), 'study', 'studies')} grew"] if grown else []
    others += [f"the terms of {words.counted(len(restated), 'claim')} changed"] if restated else []
    if changed:
        return words.listed([verdicts, *others])
    return f"No verdict changed, but {words.listed(others)}" if others else "No verdict changed"


def _is_control(claim: Record) -> bool:
    return claim["expected"] != "pass" and not claim["known"]


def _labels(runs: Sequence[Record]) -> list[str]:
    """The shortest form of the dates that tells all runs apart."""
    starts = [datetime.datetime.fromisoformat(run["timings"]["started"]) for run in runs]
    year = " %Y" * (len({start.year for start in starts}) > 1)
    for form in _DATE_FORMS:
        labels = [start.strftime(form.replace("%b", f"%b{year}")).removeprefix("0") for start in starts]
        if len(set(labels)) == len(labels):
            return labels
    return [f"{label} ({number})" for number, label in enumerate(labels, 1)]


def _step(runs: Sequence[Record], index: int, courses: Sequence[Course], moves: Sequence[Move]) -> Step:
    own = sorted((move for move in moves if move.run == index), key=lambda move: -move.change)
    step = Step(runs[index], [], [], [], [], own)
    for course in courses:
        # Against the latest run that made it, so that a broken run in between hides no change.
        before = next((course[earlier] for earlier in reversed(course) if earlier < index), None)
        if index not in course:
            step.absent.extend([course[index - 1]] if index - 1 in course else [])
        elif before is None:
            step.added.append(course[index])
        elif words.outcome(before) != words.outcome(course[index]):
            after = course[index] | {"moved": _moved(before, course[index]), "is_control": _is_control(course[index])}
            step.changes.append((before, after))
        elif moved := _moved(before, course[index]):
            step.restated.append(course[index] | {"moved": moved})
    step.changes.sort(key=lambda change: list(words.OUTCOMES).index(words.outcome(change[1])))
    return step


def _terms(claim: Record) -> dict[str, str]:
    tolerance = claim.get("asked") or claim["tolerance"]
    expected = f"known bug ({claim['known']})" if claim["known"] else claim["expected"]
    # Another seed changes the draws, and not the claim.
    settings = {name: value for name, value in claim["settings"].items() if name != "seed"}
    return {**settings, "tolerance": f"{tolerance:.6g}", "expected": expected}


def _moved(before: Record, after: Record) -> list[str]:
    """The terms of a claim that differ between two runs. Its verdict may change by these alone."""
    old, new = map(_terms, (before, after))
    # The words hold the stated values, such as a variance, and would repeat any other change.
    if old == new and before["phrases"] and after["phrases"]:
        old["claim"], new["claim"] = (f"“{claim['phrases']['asked']}”" for claim in (before, after))
    if before["standing"] == after["standing"] == "certified":
        old["limits"], new["limits"] = ("widened" if words.is_widened(each) else "as asked" for each in (before, after))
    return [
        f"{name} {old.get(name, 'none')} \N{RIGHTWARDS ARROW} {new.get(name, 'none')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _plots(runs: Sequence[Record], courses: Sequence[Course], most: int) -> dict[str, Any]:
    """If not all fit, each claim's deciding measure comes before any other, and what went wrong before the rest."""
    found = []
    for place, course in enumerate(sorted(courses, key=lambda each: all(c["as_expected"] for c in each.values()))):
        measures: dict[str, Course] = {}
        for index, claim in reversed(course.items()):
            for measure in claim["measures"]:
                measures.setdefault(measure["name"], {})[index] = measure
        found += [(rank, place, course, name, each) for rank, (name, each) in enumerate(measures.items())]
    chosen = sorted(sorted(found, key=lambda each: each[:2])[:most], key=lambda each: each[1])
    with np.errstate(all="ignore"):
        drawn = [(course[max(course)], _plot(runs, course, name, each).markup()) for _, _, course, name, each in chosen]
    return {"drawn": drawn, "measures": len(found), "claims": len(courses)}


def _across(runs: Sequence[Record], label: str, *values: Floats) -> Plot:
    """An empty plot with a column for each run. Runs go by their names if those are short, and else by date."""
    key = "name" if all(0 < len(run["name"]) <= _LONGEST_TICK for run in runs) else "label"
    columns = Axis("", -0.5, len(runs) - 0.5, {index: run[key] for index, run in enumerate(runs)})
    return Plot(columns, linear(label, *values, margin=0.12), "", 150)


def _trend_plot(runs: Sequence[Record], trend: Trend) -> Plot:
    run = np.array(list(trend.points), dtype=float)
    estimate, error = np.array([(point["estimate"], point["se"]) for point in trend.points.values()]).T
    lower, upper = estimate - 2 * error, estimate + 2 * error
    # An axis that spans at least a tenth of the value keeps mere noise from looking like a trend.
    label = f"{trend.name} ({trend.unit})" if trend.unit else trend.name
    plot = _across(runs, label, lower, upper, 0.95 * estimate, 1.05 * estimate)
    for move in trend.moves():
        if move.change > 0:
            plot.band([move.run - 0.5, move.run + 0.5], -np.inf, np.inf, "it grew", "var(--red-tint)")
    plot.line(run, estimate, width=1)
    plot.whiskers(run, estimate, lower, upper)
    return plot


def _plot(runs: Sequence[Record], claims: Course, name: str, measures: Course) -> Plot:
    run = np.array(list(measures))
    estimate, lower, upper, least, most = (
        np.array([open_end if each[key] is None else each[key] for each in measures.values()], dtype=float)
        for key, open_end in _OPEN_ENDS.items()
    )
    plot = _across(runs, name.removeprefix("the "), estimate, lower, upper, least, most)
    # A missing third corner ends each run's rectangle.
    plot.band(np.add.outer(run, [-0.5, 0.5, np.nan]), np.repeat(least, 3), np.repeat(most, 3), "allowed")
    for index in sorted(set(range(len(runs))) - set(measures)):
        is_broken = claims[index]["broken"] if index in claims else runs[index]["trouble"] == "broken"
        if is_broken:
            plot.band([index - 0.5, index + 0.5], -np.inf, np.inf, "broken run", WARNING)
        if len(runs) <= 6:
            words_for_it = "broken" if is_broken else "no measure" if index in claims else "not made"
            plot.text(index, (plot.y.start + plot.y.end) / 2, words_for_it)
    withheld = np.isinf(lower) & np.isinf(upper)
    for index in run[withheld]:
        plot.line(index, [plot.y.start, plot.y.end], NOISE, "no interval", DOTTED)
    plot.dots(run[withheld], estimate[withheld], NOISE, "no interval" * bool(withheld.any()), radius=2.5)
    if not withheld.all():
        plot.whiskers(run[~withheld], estimate[~withheld], lower[~withheld], upper[~withheld])
    return plot
