"""Saves the replicates of a long test as they are drawn, and gives them back to a run that resumes it."""

import contextlib
import io
import json
import math
import time
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from esseen.paths import file_name
from esseen.studies.replicates.calls import Caller, Part
from esseen.studies.replicates.replays import repeats, usual_spans
from esseen.studies.replicates.store import Incidents, Rows, Store
from esseen.studies.sample import Size
from esseen.studies.settings import JournalFolder, Recorder
from esseen.studies.values.flattening import Form

_SECONDS_BETWEEN_SAVES = 5.0


class Journal:
    """Each save is a file FIRST-END.npz, of the sizes that one call serves. Workers that share a study may overlap."""

    gives_back = False
    seconds_a_call = math.nan

    def __init__(self, caller: Caller, name: str, folder: JournalFolder, recorder: Recorder) -> None:
        self.caller = caller
        self._study = name
        self.folder = folder
        self._recorder = recorder
        self._saved: dict[Size, int] = {}
        self._found: dict[Size, Store] = {}
        self._starts: Counter[str] = Counter()
        self._drawings: dict[Size, tuple[str, int]] = {}
        self._last_save = time.monotonic()

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def start_afresh(self, sizes: Sequence[Size]) -> None:
        """Save what follows apart, by its test and its place in that: the subject may differ from check to check."""
        test = self._recorder.identify_test().name
        self._starts[test] += 1
        for size in sizes:
            self._drawings[size] = test, self._starts[test]
            self._saved.pop(self.caller.stream_size(size), None)
            self._found.pop(size, None)

    def is_due(self) -> bool:
        return time.monotonic() - self._last_save > _SECONDS_BETWEEN_SAVES

    def save(self, size: Size, stores: Mapping[Size, Store], seconds_a_call: float) -> None:
        """Save what is new, unless the test has only just begun. Most end before they have much to lose."""
        key = self.caller.stream_size(size)
        first = self._saved.get(key, 0)
        end = min(store.count for store in stores.values())
        if first >= end or time.monotonic() - self.folder.test_started < _SECONDS_BETWEEN_SAVES:
            return
        self.folder.save(self._name(size) / f"{first}-{end}.npz", _pack([s.rows(first, end) for s in stores.values()]))
        self._saved[key], self._last_save = end, time.monotonic()

    def restore(self, size: Size, stores: Mapping[Size, Store], count: int) -> Part:
        """The saved replicates that follow those in the stores, up to `count`, if the subject still repeats them."""
        key = self.caller.stream_size(size)
        name = self._name(size)
        if self.folder.resumed and key not in self._saved:
            found = _read(self.folder.replicates(name), list(stores))
            if found[size].count and repeats(self.caller, found, usual_spans(found[size], size, self.caller.stride)):
                self._found |= found
            else:
                self.folder.discard(name)
            self._saved[key] = self._found[size].count if size in self._found else 0
        if size not in self._found:
            return {}
        end = min(count, self._found[size].count)
        part = {each: self._found[each].rows(store.count, end) for each, store in stores.items()}
        if end == self._found[size].count:
            self._found = {each: store for each, store in self._found.items() if each not in stores}
        return part

    def discard(self, was_used: bool) -> None:
        for size in self.caller.sizes:
            self.folder.discard(self._name(size))
        self._saved.clear()
        self._found.clear()

    def _name(self, size: Size) -> Path:
        caller = self.caller
        streams = self._study, caller.seed, caller.stream_size(size), caller.sizes, caller.stride
        return Path(file_name((*streams, self._drawings.get(size))))


def _pack(sizes: list[Rows]) -> bytes:
    """Arrays and JSON, because reading a pickle would run whatever is in it."""
    arrays = {f"{index} {key}": array for index, rows in enumerate(sizes) for key, array in rows.fields.items()}
    text = json.dumps([sizes[0].incidents.to_json(), vars(sizes[0].form)])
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
            stored, form = json.loads(arrays.pop("incidents").tobytes())
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
            continue
        for index, store in enumerate(stores.values()):
            prefix = f"{index} "
            fields = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
            store.append(
                Rows(end - first, fields, Incidents.from_json(stored), Form.from_json(form)).after(have, first)
            )
    return stores
