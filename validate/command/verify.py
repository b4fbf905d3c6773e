"""`esseen verify`: do a run's files still match its certificate, and does the run repeat?"""

import argparse
import importlib.metadata
import json
import tempfile
from pathlib import Path

from esseen.errors import UsageError
from esseen.results.console import printable
from esseen.results.folder import SUMMARY, changed_files
from esseen.results.gathering import Summary


def verify(folder: Path, replay: bool) -> int:
    changed = changed_files(folder)
    for name, what in changed.items():
        print(f"{folder / name} {what}.")
    if changed:
        return 1
    print("All files match the certificate. Digests show accidental change; they are no signature.")
    return _replay(json.loads((folder / SUMMARY).read_bytes())) if replay else 0


def _replay(summary: Summary) -> int:
    from esseen.command.run import run

    command = summary["command"]
    if not command:
        raise UsageError("This folder was not written by a run of tests, so there is nothing to replay.")
    with tempfile.TemporaryDirectory(prefix="esseen-") as scratch:
        paths = {"out": Path(scratch), "baseline": command["baseline"] and Path(command["baseline"]), "pin": None}
        run(
            argparse.Namespace(**command | paths, seed=summary["seed"], profile=summary["profile"], workers=None),
            replaying=True,
        )
        again = (
            json.loads((Path(scratch) / SUMMARY).read_bytes())["claims"] if (Path(scratch) / SUMMARY).exists() else []
        )
    # Another version may word a claim differently, or take another number of replicates for it.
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
    return int(bool(differing))
