"""Turns results into files. What draws or reads evidence is slow to import, and so is imported late."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from esseen.baselines import file as baseline_file
from esseen.baselines.held import Baselines
from esseen.errors import UsageError
from esseen.options import RunOptions
from esseen.results.gathering.building import Result
from esseen.results.gathering.events import trouble
from esseen.results.gathering.runs import Run
from esseen.results.outputs import exports
from esseen.results.outputs.certificate import certificate_of, digests
from esseen.results.outputs.folder import (
    CERTIFICATE,
    EVIDENCE,
    HISTORY,
    JUNIT,
    MARKDOWN,
    REPORT,
    SUMMARY,
    aside,
    require_writable,
    write_files,
)
from esseen.results.resuming.checkpoint import Checkpoint

_PIN = "--pin"


def publish(result: Result, folder: Path) -> Path:
    """Write the files of any result, and return the report's path."""
    from esseen.results.outputs.evidence import evidence_file

    summary = result.summary
    if summary["sections"] and not summary["claims"] and _holds_a_run(folder):
        raise UsageError(f"{folder} holds a run, whose report this would replace. Choose another folder.")
    files = _files_from(evidence_file(summary, result.figures, result.plots))
    files |= {JUNIT: exports.junit(summary).encode(), MARKDOWN: exports.markdown(summary).encode()}
    files[CERTIFICATE] = certificate_of(files)
    write_files(folder, files)
    return folder / REPORT


def _holds_a_run(folder: Path) -> bool:
    """Whether the folder holds claims, or the result of a run of tests that made none because they all broke."""
    from esseen.results.outputs.evidence import read_evidence

    require_writable(folder)
    if not (folder / EVIDENCE).exists():
        return False
    earlier = json.loads(read_evidence(folder / EVIDENCE).summary)
    return bool(earlier["claims"] or earlier["command"])


def prepare_tests(options: RunOptions, needs_report: bool = True) -> None:
    """Find out before a long run of tests what would spoil it."""
    if needs_report:
        require_writable(options.out)
    if options.pin:
        baseline_file.require_writable(options.pin)
    Baselines.of(options)
    if options.scheduler:
        from esseen.backends.cluster import connect

        connect(options.scheduler)


def settle_tests(run: Run) -> Result:
    """The result of a run of tests. Its pins are written first, so that it says "pinned" only if they are."""
    result = run.result()
    if not result.summary["baseline"]["pinned"]:
        return result
    try:
        run.ledger.write()
    except (UsageError, OSError) as error:
        run.add(trouble("usage", _PIN, "The baseline could not be written.", str(error)))
        return run.result()
    return result


def conclude_tests(run: Run, result: Result, checkpoint: Checkpoint) -> Path | None:
    """End a run of tests: publish its result if it has one, and clear its checkpoint."""
    summary = result.summary
    out = run.options.out
    report = None
    has_news = summary["claims"] or run.interrupted or summary["status"] in ("fail", "inconclusive")
    # Bad input gets no report of its own, but an earlier one must not stand for tests that now stop at it.
    has_earlier = (out / SUMMARY).exists() or aside(out / SUMMARY).exists()
    outdates = has_earlier and any(problem["test"] != "--accept" for problem in summary["problems"])
    if has_news or outdates or summary["baseline"]["figures"]:
        report = publish(result, out)
    has_lost_work = any(problem["kind"] == "crash" or problem["test"] == _PIN for problem in summary["problems"])
    checkpoint.close(complete=not summary["partial"] and not has_lost_work)
    return report


def rebuild_report(folder: Path) -> Path:
    from esseen.results.outputs.evidence import read_evidence

    # By its path first, so that an error names the file.
    read_evidence(folder / EVIDENCE)
    files = _files_from((folder / EVIDENCE).read_bytes())
    write_files(folder, {REPORT: files[REPORT]})
    return folder / REPORT


def write_history(folders: Sequence[Path], out: Path) -> Path:
    from esseen.reports.history import Source, render_history
    from esseen.results.outputs.evidence import read_evidence

    named = zip(folders, _names(folders), strict=True)
    page = render_history([Source(read_evidence(each / EVIDENCE), name, _link(each, out)) for each, name in named])
    write_files(out, {HISTORY: page.encode(errors="replace")})
    return out / HISTORY


def _names(folders: Sequence[Path]) -> list[str]:
    """Each folder's path, without the start and the end that all share."""
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]
    for end, rest in [(0, slice(1, None)), (-1, slice(-1))]:
        while all(len(path) > 1 and path[end] == paths[0][end] for path in paths):
            paths = [path[rest] for path in paths]
    return [Path(*path).as_posix() for path in paths]


def _link(folder: Path, out: Path) -> str:
    """Relative, so that it still holds when the folders move together."""
    if not (folder / REPORT).exists():
        return ""
    return quote(os.fsencode(os.path.relpath((folder / REPORT).resolve(), out.resolve())))


def _files_from(content: bytes) -> dict[str, bytes]:
    """The evidence, the summary that it holds, and the report, which shows the digests of both."""
    from esseen.reports.page import render_report
    from esseen.results.outputs.evidence import read_evidence

    evidence = read_evidence(content)
    summary = json.dumps(json.loads(evidence.summary), indent=1, allow_nan=False) + "\n"
    files = {EVIDENCE: content, SUMMARY: summary.encode()}
    return files | {REPORT: render_report(evidence, digests(files)).encode(errors="replace")}
