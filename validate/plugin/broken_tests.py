"""Describes why a test broke or was skipped: in full for the terminal, and by type and place alone for files."""

import json
from pathlib import Path
from typing import Any

import pytest

from esseen.errors import FullDisk, is_bad_input
from esseen.plugin.project import Project
from esseen.results.gathering.entries import Rerun
from esseen.results.gathering.events import TroubleEvent, trouble, without_folder

Report = pytest.TestReport | pytest.CollectReport


def attach_trouble(
    report: Report, error: pytest.ExceptionInfo[Any] | None, project: Project, selection: Rerun | None = None
) -> None:
    """Put the description on the report, so that it counts only if pytest reports this try."""
    if report.skipped and isinstance(report.longrepr, tuple):
        file, line, reason = report.longrepr
        words = reason.removeprefix("Skipped: ")
        # A reason that the file does not spell out may quote other code's error.
        message = words if words in project.text(Path(file)) else f"{Path(file).name}:{line}: Skipped"
        report.__dict__["esseen_trouble"] = json.dumps(
            [trouble("skipped", without_folder(report.nodeid), message, words)]
        )
    elif report.failed and error:
        way_back = {"selection": selection} if selection else {}
        report.__dict__["esseen_trouble"] = json.dumps([{**_of_error(report, error), **way_back}])


def _of_error(report: Report, error: pytest.ExceptionInfo[Any]) -> TroubleEvent:
    cause = error.value.__cause__ if error.errisinstance(pytest.Collector.CollectError) else None
    if cause and cause.__traceback__:
        error = pytest.ExceptionInfo.from_exception(cause)
    test = without_folder(report.nodeid)
    file = Path(report.fspath).name
    frames = [entry for entry in error.traceback if Path(entry.path).name == file] or error.traceback
    place = f"{Path(frames[-1].path).name}:{frames[-1].lineno + 1}"
    if isinstance(error.value, SyntaxError) and error.value.filename:
        place = f"{Path(error.value.filename).name}:{error.value.lineno}"
    message = f"{place}: {error.typename}"
    if not is_bad_input(error.value):
        first_line = error.exconly(tryshort=True).partition("\n")[0]
        words = message if isinstance(error.value, SyntaxError) else f"{place}: {first_line}"
        return trouble("broken", test, message, words, report.longreprtext)
    # One message and the user's line, in place of a traceback through esseen.
    report.longrepr = words = f"{place}: {error.value}"
    if isinstance(error.value, FullDisk):
        report.__dict__["esseen_full_disk"] = str(error.value)
    return trouble("usage", test, message, words)
