"""Saves the replicates of a long test as they are drawn, and gives them back to a run that resumes it."""

import io
import json
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from esseen import context
from esseen.runs.checkpoint import file_name
from esseen.studies import witnesses
from esseen.studies.calls import Caller, Part
from esseen.studies.sample import Size
from esseen.studies.store import Incidents, Rows, Store

_SECONDS_BETWEEN_SAVES = 5.0


class Journal:
    """Each save is a file FIRST-END.npz, of the sizes that one call serves. Workers that share a study may overlap."""

    def __init__(self, caller: Caller) -> None:
        self.caller, self.owner = caller, context.current().scope().name
        self._saved: dict[Size, int] = {}
        self._found: dict[Size, Store] = {}
        self._last_save = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._last_save > _SECONDS_BETWEEN_SAVES

    def save(self, size: Size, stores: Mapping[Size, Store]) -> None:
        """A test that has only just begun has little to lose, and most end before they have more."""
        checkpoint, key = context.current().checkpoint, self.caller.stream_size(size)
        first, end = self._saved.get(key, 0), min(store.count for store in stores.values())
        if not checkpoint or first >= end or time.monotonic() - checkpoint.test_started < _SECONDS_BETWEEN_SAVES:
            return
        checkpoint.save(self._folder(size) / f"{first}-{end}.npz", _pack([s.rows(first, end) for s in stores.values()]))
        self._saved[key], self._last_save = end, time.monotonic()

    def restore(self, size: Size, stores: Mapping[Size, Store], count: int) -> Part:
        """The saved replicates that follow those in the stores, up to `count`: no more than were asked for."""
        checkpoint, key = context.current().checkpoint, self.caller.stream_size(size)
        if checkpoint and checkpoint.resumed and key not in self._saved:
            found = _read(checkpoint.replicates(self._folder(size)), list(stores))
            if found[size].count and self._repeats(size, found[size]):
                self._found |= found
            else:
                checkpoint.discard(self._folder(size))
            self._saved[key] = self._found[size].count if size in self._found else 0
        if size not in self._found:
            return {}
        end = min(count, self._found[size].count)
        part = {each: self._found[each].rows(store.count, end) for each, store in stores.items()}
        if end == self._found[size].count:
            self._found = {each: store for each, store in self._found.items() if each not in stores}
        return part

    def discard(self) -> None:
        """Delete what was saved at every size."""
        if checkpoint := context.current().checkpoint:
            for size in self.caller.sizes:
                checkpoint.discard(self._folder(size))

    def _repeats(self, size: Size, saved: Store) -> bool:
        streams = witnesses.choose(saved, self.caller.stride)
        if witnesses.confirm(saved, streams, witnesses.testify(self.caller, size, streams), exactly=False):
            return True
        context.notify(f"{self.caller.name} does not repeat its saved replicates, so it starts again.")
        return False

    def _folder(self, size: Size) -> Path:
        caller = self.caller
        identity = (caller.name, caller.seed, caller.stream_size(size), caller.sizes, caller.stride)
        return Path(file_name(self.owner), file_name(identity))


def _pack(sizes: list[Rows]) -> bytes:
    """Arrays and JSON, because reading a pickle would run whatever is in it."""
    arrays = {f"{index} {key}": array for index, rows in enumerate(sizes) for key, array in rows.fields.items()}
    incidents = sizes[0].incidents
    text = json.dumps([incidents.first_exception, list(incidents.warnings.items())])
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, incidents=np.frombuffer(text.encode(), np.uint8), **arrays)
    return file.getvalue()


def _read(folder: Path, sizes: list[Size]) -> dict[Size, Store]:
    """All that joins up from the first replicate. A file that fails its checksum leaves a gap."""
    stores = {size: Store() for size in sizes}
    for first, end in sorted(tuple(map(int, path.stem.split("-"))) for path in folder.glob("*-*.npz")):
        have = stores[sizes[0]].count
        if not first <= have < end:
            continue
        try:
            with (folder / f"{first}-{end}.npz").open("rb") as file:
                arrays = dict(np.load(file))
            raised, warned = json.loads(arrays.pop("incidents").tobytes())
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            continue
        incidents = Incidents(raised and tuple(raised), {tuple(place): tuple(seen) for place, seen in warned})
        for index, store in enumerate(stores.values()):
            prefix = f"{index} "
            fields = {
                key.removeprefix(prefix): a[have - first :] for key, a in arrays.items() if key.startswith(prefix)
            }
            store.append(Rows(end - have, fields, incidents.between(have, end)))
    return stores
