"""Reads the summary of an earlier run, and sees that its claims do not outlive the tests that made them.

Plain pytest hides the earlier files at its start if it has `--esseen-out` or `--esseen-pin`. Otherwise it does so once
it collects a test whose claims they hold, or makes a claim.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from esseen.options import RunOptions
from esseen.results.gathering.entries import Trouble
from esseen.results.gathering.events import Event, without_folder
from esseen.results.outputs.folder import SUMMARY, aside


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary in a run's folder, even if it was set aside. It is empty if the folder holds none of esseen's."""
    path = folder / SUMMARY
    try:
        summary = json.loads((path if path.exists() else aside(path)).read_bytes())
        return dict(summary) if summary["generator"] == "esseen" else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def withdraw_claims(folder: Path, error: Exception) -> None:
    """Replace the folder's claims, if it holds any, with the error that keeps pytest from starting."""
    if not read_summary(folder).get("claims"):
        return
    from esseen.results.gathering.building import RunOfTests, build_result
    from esseen.results.outputs.publishing import publish
    from esseen.results.provenance import Circumstances, provenance

    name = type(error.__cause__ or error).__name__
    broken = Trouble(kind="broken", test="conftest.py", message=name, words=name, detail="")
    run = RunOfTests(seed=RunOptions.seed, command=RunOptions().to_json(), troubles=[broken])
    publish(build_result(Circumstances.of(provenance(folder)), run=run), folder)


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
