"""How pytest processes tell `esseen run` what happens: each appends JSON lines to its own file in one folder."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esseen.errors import full_disk_explained

Event = dict[str, Any]


class EventLog:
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
