"""Reads the summary of an earlier run, and sees that its claims do not outlive the tests that made them."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from esseen.options import RunOptions
from esseen.results.gathering.events import Event, trouble, without_folder
from esseen.results.outputs.folder import SUMMARY, aside


def read_summary(folder: Path) -> dict[str, Any]:
    """It may have been set aside. It is empty if the folder holds none of esseen's."""
    path = folder / SUMMARY
    try:
        summary = json.loads((path if path.exists() else aside(path)).read_bytes())
        return dict(summary) if summary["generator"] == "esseen" else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def withdraw_claims(folder: Path, error: Exception) -> None:
    """Replace the folder's claims, if it holds any, with the error that keeps pytest from starting."""
    if read_summary(folder).get("claims"):
        from esseen.results.gathering.runs import Run
        from esseen.results.outputs.publishing import publish

        run = Run(RunOptions(out=folder), time.time())
        run.add(trouble("broken", "conftest.py", type(error.__cause__ or error).__name__))
        publish(run.result(), folder)


def is_outdated(folder: Path, events: Sequence[Event], interrupted: bool) -> bool:
    """Whether a run went wrong that had collected, or failed to collect, a test whose claims the folder holds."""
    broken = [event["test"] for event in events if event["event"] == "trouble" and event["kind"] != "skipped"]
    if not (broken or interrupted):
        return False
    collected = {without_folder(name) for event in events if event["event"] == "collected" for name in event["names"]}
    return any(
        test in collected or any(test.startswith(f"{name}::") or ".py" not in name for name in broken)
        for test in claimed_tests(folder)
    )


def claimed_tests(folder: Path) -> set[str]:
    """The tests whose claims the folder holds."""
    summary = read_summary(folder)
    if "tests" in summary:
        return set(summary["tests"]["claimed"])
    # Before summaries listed their tests, only a claim named one: as FOLDER/STEM:CLASS:TEST.
    names = (claim["test"].partition(":") for claim in summary.get("claims", []))
    return {f"{stem.rpartition('/')[2]}.py::{test.replace(':', '::')}" for stem, _, test in names}
