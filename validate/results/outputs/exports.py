"""A run for CI systems: JUnit XML, and Markdown for a pull request."""

import re
from xml.etree import ElementTree

from esseen.reports import words
from esseen.results.outputs import changes
from esseen.results.outputs.console import error_rate, printable
from esseen.results.outputs.folder import MARK
from esseen.results.records import Summary

_MOST_ROWS = 40
_MOST_FIGURES = 200


def junit(summary: Summary) -> str:
    """A test case for each claim, each test that broke and each that was skipped.

    A known bug counts as skipped, as an expected failure does in pytest's own file.
    """
    suite = ElementTree.Element("testsuite", name="esseen", time=str(summary["timings"]["seconds"]))

    def add(group: str, name: str, kind: str | None, text: str) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=printable(group), name=printable(name))
        ElementTree.SubElement(
            case, kind or "system-out", {"message": printable(text)} if kind else {}
        ).text = printable(text)

    for claim in summary["claims"]:
        text = f"{claim['verdict'].upper()}: {claim['sentence']}"
        if claim["standing"] == "known":
            add(claim["suite"], claim["id"], "skipped", f"Known bug ({claim['known']}). {text}")
        elif words.outcome(claim) == "mended":
            add(claim["suite"], claim["id"], "failure", f"{text} {words.next_step(claim)}")
        else:
            add(claim["suite"], claim["id"], None if claim["as_expected"] else "failure", text)
    for problem in summary["problems"]:
        add("esseen", problem["test"], "error", problem["message"])
    for skip in summary["skipped"]:
        add("esseen", skip["test"], "skipped", skip["reason"])
    baseline = summary["baseline"]
    for name in baseline["vanished"]:
        add("esseen", name, "error", "It is pinned, but was not made.")
    for name, why in baseline["uncompared"].items():
        add("esseen", name, "error", f"It was not compared, because {why}.")
    for name, why in baseline["unpinned"].items():
        add("esseen", name, "error", f"It could not be pinned, because {why}.")
    if summary["partial"]:
        add("esseen", "run", "error", "The run stopped before all tests had run.")
    for name, path in [("tests", "*"), ("failures", "*/failure"), ("errors", "*/error"), ("skipped", "*/skipped")]:
        suite.set(name, str(len(suite.findall(path))))
    body = ElementTree.tostring(suite, "unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{MARK}\n<testsuites>{body}</testsuites>\n'


def markdown(summary: Summary) -> str:
    counts = ", ".join(words.tally(summary["claims"]).values())
    lines = [MARK, f"### esseen: {words.conclusion(summary)}", ""]
    lines += [_as_text(summary["front"]["title"]), ""] if summary["front"]["title"] else []
    lines += [f"Claims: {counts}. {error_rate(summary)}", ""] if summary["claims"] else []
    lines += [f"- {_as_text(caution)}" for caution in summary["cautions"]]
    rows = [
        (claim["verdict"], claim["id"], claim["sentence"]) for claim in summary["claims"] if not claim["as_expected"]
    ]
    rows += [(problem["kind"], problem["test"], problem["message"]) for problem in summary["problems"]]
    known = [claim for claim in summary["claims"] if claim["standing"] == "known"]
    rows += [("known bug", claim["id"], f"{claim['known']}: {claim['sentence']}") for claim in known]
    certified = [claim for claim in summary["claims"] if claim["standing"] == "certified"]
    rows += [(claim["verdict"], claim["id"], claim["headline"]) for claim in certified]
    if rows:
        lines += ["", "| Outcome | Claim or test | What happened |", "| --- | --- | --- |"]
        lines += [f"| {kind} | {_as_text(name)} | {_as_text(text)} |" for kind, name, text in rows[:_MOST_ROWS]]
        lines += ["", f"The report has {len(rows) - _MOST_ROWS} more."] if len(rows) > _MOST_ROWS else []
    lines += _next_steps(summary) + _old_beside_new(summary)
    return "\n".join(lines) + "\n"


def _next_steps(summary: Summary) -> list[str]:
    """A list, since in a table a command's bars would need escapes, which a reader would then copy."""
    lines = []
    for claim in [claim for claim in summary["claims"] if not claim["as_expected"]][:_MOST_ROWS]:
        lines += [f"- {_code(claim['id'])}: {words.next_step(claim)}"]
        place = summary["places"].get(claim["id"])
        if place:
            where = f"{place['file']}:{place['line']}"
            lines += [f"  It is made at {_code(where)}. Run it again with {_code(place['rerun'])}."]
    for problem in [problem for problem in summary["problems"] if "rerun" in problem][:_MOST_ROWS]:
        lines += [f"- {_code(problem['test'])} did not finish. To see the error, run {_code(problem['rerun'])}."]
    return ["", "#### What to do next", "", *lines] if lines else []


def _old_beside_new(summary: Summary) -> list[str]:
    rows = changes.table(summary, with_passes=True)
    if not rows:
        return []
    lines = ["", "#### Against the baseline", "", "| Study | Size | Figure | Old | New | Outcome of the study |"]
    lines += ["| --- | ---: | --- | ---: | ---: | --- |"]
    lines += [f"| {_as_text(row.study)} | {' | '.join(row[1:])} |" for row in rows[:_MOST_FIGURES]]
    return lines + (["", f"summary.json has {len(rows) - _MOST_FIGURES} more."] if len(rows) > _MOST_FIGURES else [])


def _as_text(text: str) -> str:
    """For a table, whose bar needs escaping even in a code span."""
    return _code(text.replace("|", r"\|"))


def _code(text: str) -> str:
    """A code span, where Markdown makes no link, mention or markup."""
    line = " ".join(printable(text).split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"
