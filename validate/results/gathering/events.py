"""What the processes of a run report to the one that assembles it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypedDict

from esseen.errors import full_disk_explained
from esseen.results.gathering.entries import Entry, Trouble
from esseen.results.records import ProblemKind
from esseen.stats.budget import PlannedClaim


class Names(TypedDict):
    """Node ids of tests, by what became of them. `due` has pinned studies, and `filters` pytest's options."""

    event: Literal["collected", "deselected", "started", "finished", "claimed", "stopped", "rerun", "due", "filters"]
    names: list[str]


class Module(TypedDict):
    """A test file that has made a claim: its docstring, and the versions of what it imports."""

    event: Literal["module"]
    suite: str
    stem: str
    about: str
    versions: dict[str, str]


class Claims(TypedDict):
    event: Literal["claims", "repeated claims"]
    claims: list[Entry]
    seconds: float


class Studies(TypedDict):
    event: Literal["studies"]
    studies: dict[str, dict[str, Any]]


class TroubleEvent(Trouble):
    event: Literal["trouble"]


class Progress(TypedDict):
    event: Literal["look", "notice"]
    worker: int
    text: str


class Plan(TypedDict):
    """`seconds` went into timing the claim."""

    event: Literal["plan"]
    claim: PlannedClaim
    seconds: float


Event = Names | Claims | Module | Studies | TroubleEvent | Progress | Plan


def trouble(kind: ProblemKind, test: str, message: str, words: str = "", detail: str = "") -> TroubleEvent:
    return TroubleEvent(event="trouble", kind=kind, test=test, message=message, words=words or message, detail=detail)


def without_folder(node_id: str) -> str:
    """A test's name in a run's files, which is the same wherever pytest starts."""
    file, separator, test = node_id.partition("::")
    return Path(file).name + separator + test or "collection"


class EventLog:
    """Carries events to `esseen run`: each process appends JSON lines to its own file in a temporary folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read_up_to: dict[Path, int] = {}

    def write(self, event: Event) -> None:
        with (
            full_disk_explained(self.folder),
            (self.folder / f"{os.getpid()}.jsonl").open("a", encoding="utf-8") as file,
        ):
            file.write(json.dumps(event) + "\n")

    def read_new(self) -> Iterator[Event]:
        """The events since the last call. A line that is still being written waits for the next."""
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._read_up_to.get(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):
                        break
                    self._read_up_to[path] = file.tell()
                    yield json.loads(line)
