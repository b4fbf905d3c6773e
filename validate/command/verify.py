"""`esseen verify`: do a run's files still match its certificate, and does the run repeat?"""

import importlib.metadata
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Literal

from esseen.command.invocations import built_in_suites
from esseen.command.run import run
from esseen.errors import UsageError
from esseen.options import RunOptions
from esseen.reports import words
from esseen.results.outputs.certificate import check_files
from esseen.results.outputs.console import printable
from esseen.results.outputs.folder import CERTIFIED, SUMMARY, aside
from esseen.results.records import Summary


def verify(folder: Path, replay: bool) -> int:
    if aside(folder / SUMMARY).exists():
        print(f"The latest run in {folder} has not finished, so there is no result. Wait for it, or run it again.")
        return 1
    files = check_files(folder)
    changed = [f"{folder / name} {what}." for name, what in files.items() if what]
    if changed:
        print(*changed, sep="\n")
        return 1
    uncovered = [name for name in CERTIFIED if name not in files]
    if uncovered:
        print(f"This certificate is of an older format, which does not cover {' or '.join(uncovered)}.")
    which = "The other" if uncovered else "All"
    print(f"{which} files match the certificate. Digests show accidental change; they are no signature.")
    summary: Summary = json.loads((folder / SUMMARY).read_bytes())
    print(f"The run's conclusion: {words.conclusion(summary)}")
    return _replay(summary, folder) if replay else 0


def _options_of(summary: Summary, folder: Path, out: Path) -> RunOptions:
    """The options that repeat the run in `folder`. None of them comes from pyproject.toml."""
    if not summary["command"] or summary["seed"] is None:
        raise UsageError("This folder was not written by a run of tests, so there is nothing to replay.")
    stored = RunOptions.from_json(summary["command"])
    # Under pytest a folder may be named like a suite, and version 0.2 stored no target if none was given.
    targets = [os.path.join(".", each) if any(Path(each).rglob("*.py")) else each for each in stored.targets]
    of_suites = {claim["suite"] for claim in summary["claims"]} <= set(built_in_suites())
    return replace(
        stored,
        out=out,
        seed=summary["seed"],
        profile=summary["profile"],
        targets=targets or ([] if of_suites else ["."]),
        # The list of tests takes the place of the other filters. These decide what pytest can find.
        filters=[each for each in stored.filters if each.startswith(("-m=", "--ignore"))],
        replay=folder,
    )


def _replay(summary: Summary, folder: Path) -> int:
    with tempfile.TemporaryDirectory(prefix="esseen-") as scratch:
        run(_options_of(summary, folder, Path(scratch)))
        file = Path(scratch, SUMMARY)
        again = json.loads(file.read_bytes())["claims"] if file.exists() else []
    # Another version may word a claim differently, or take another number of replicates for it.
    compared: Literal["sentence", "verdict"]
    compared = "sentence" if summary["versions"]["esseen"] == importlib.metadata.version("esseen") else "verdict"
    before, after = ({claim["id"]: claim[compared] for claim in claims} for claims in (summary["claims"], again))
    # A study that the run pinned had nothing to be compared with then.
    pinned = {name for key in ("added", "accepted") for name in summary["baseline"].get(key, [])}
    for claim in again:
        if claim["check"] == "baseline" and claim["study"] in pinned:
            del after[claim["id"]]
    differing = sorted(key for key in before | after if before.get(key) != after.get(key))
    for key in differing:
        print(f"The replay differs in {printable(key)}.")
    print(f"The replay repeated {len(before) - sum(key in before for key in differing)} of {len(before)} claims.")
    broke = [printable(problem["test"]) for problem in summary["problems"]]
    if broke:
        print(f"These tests did not finish in that run, and the replay does not clear them: {', '.join(broke)}.")
    return int(bool(differing))
