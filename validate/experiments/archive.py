"""Keeps the replicates of an experiment in a folder, and gives them back to later runs.

Files appear whole or not at all, under names of their own, and are never changed. So no crash can damage them, and
processes that share a store need no lock: where their rows overlap, those are the same.
"""

import collections
import contextlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from esseen.errors import UsageError
from esseen.experiments.stored_files import Piece, StoredFile, packed
from esseen.paths import file_name, write_whole
from esseen.studies.replicates.calls import Caller, Part, Span
from esseen.studies.replicates.replays import usual_spans
from esseen.studies.replicates.store import Store
from esseen.studies.sample import Size
from esseen.studies.values.fields import EXTRA, Fields, agree, layout

# Saves grow rarer in a long run, or its files would be too many to read quickly.
_FIRST_PAUSE, _LONGEST_PAUSE = 3.0, 60.0
_PAUSE_A_SECOND = 0.1


class Archive:
    """The part of a store that belongs to one experiment and seed."""

    def __init__(self, store: str | os.PathLike[str], experiment: str, seed: int) -> None:
        if not isinstance(store, str | os.PathLike) or not str(store):
            raise UsageError(f"store must be the path of a folder, not {store!r}.")
        self.store = Path(store).expanduser().absolute()
        if self.store.exists() and not self.store.is_dir():
            raise UsageError(f"The store {store} is a file. Give a folder, which need not exist yet.")
        self._about = {"experiment": experiment, "seed": str(seed)}
        self._files: dict[Path, StoredFile] = {}
        self._pieces: dict[str, dict[str, list[tuple[StoredFile, int, Piece]]]] = {}
        self._unsaved: dict[str, list[Piece]] = collections.defaultdict(list)
        self._users = 0
        self._started = self._last_save = time.monotonic()

    def folder(self, method: str) -> Path:
        experiment = _folder_name(self._about["experiment"])
        return self.store / experiment / f"seed-{self._about['seed']}" / _folder_name(method)

    def drop(self, method: str) -> None:
        self.forget_unsaved(method)
        with _explained(self.store), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.folder(method))

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Surrounds work on any cells. At its end all is saved, after Ctrl-C or an error too."""
        if not self._users:
            self._started = self._last_save = time.monotonic()
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._pieces.clear()
                for file in self._files.values():
                    file.release()
                self.save()

    @property
    def is_due(self) -> bool:
        pause = min(max(_PAUSE_A_SECOND * (self._last_save - self._started), _FIRST_PAUSE), _LONGEST_PAUSE)
        return time.monotonic() - self._last_save > pause

    def add(self, method: str, piece: Piece) -> None:
        self._unsaved[method].append(piece)
        if self.is_due:
            self.save()

    def forget_unsaved(self, method: str) -> None:
        self._unsaved.pop(method, None)

    def save(self) -> None:
        self._last_save = time.monotonic()
        for method, pieces in self._unsaved.items():
            alike: dict[tuple[object, ...], list[Piece]] = collections.defaultdict(list)
            for piece in pieces:
                alike[layout(piece.rows.fields, 1), piece.rows.form.parts, piece.rows.form.labels].append(piece)
            for group in alike.values():
                with _explained(self.store):
                    content = packed(group, self._about | {"method": method})
                    write_whole(self.folder(method) / f"{uuid.uuid4().hex}.nc", content)
            pieces.clear()

    def kept(self, method: str, condition: str) -> Iterator[Piece]:
        """The pieces of a cell, by their first replicates. They may overlap, or leave a gap."""
        if method not in self._pieces:
            by_condition = collections.defaultdict(list)
            for path in sorted(self.folder(method).glob("[!.]*.nc")):
                file = self._files[path] = self._files.get(path) or StoredFile(path)
                for start, piece in file.pieces:
                    by_condition[piece.condition].append((file, start, piece))
            self._pieces[method] = by_condition
        for file, start, piece in sorted(self._pieces[method][condition], key=lambda each: each[2].first):
            yield file.filled(start, piece)


def _folder_name(name: str) -> str:
    """It can be read, and differs for names that a file system would take for the same."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[:40].strip('-')}-{file_name(name)[:8]}".lstrip("-")


@contextlib.contextmanager
def _explained(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"Cannot write to the store {store}: {error.strerror}. What was stored before is safe. Mend that, and run "
            "again to draw the rest."
        ) from None


class KeptCells:
    """The `Keeper` of one method's study, which has a condition at each size."""

    gives_back = True

    def __init__(self, archive: Archive, method: str, conditions: Mapping[Size, str], caller: Caller) -> None:
        self._archive = archive
        self._method = method
        self._conditions = conditions
        self._caller = caller
        self._saved: dict[Size, int] = {}
        self.seconds_a_call = np.nan

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return self._archive.in_use()

    def start_afresh(self, sizes: Sequence[Size]) -> None:
        """Each use reads the store anew, and so tests the code as it is then."""
        for size in sizes:
            self._saved.pop(size, None)

    def is_due(self) -> bool:
        return self._archive.is_due

    def save(self, size: Size, stores: Mapping[Size, Store], seconds_a_call: float) -> None:
        store = stores[size]
        first = self._saved.get(size, store.count)
        if first < store.count:
            self._saved[size] = store.count
            rows = store.rows(first, store.count)
            self._archive.add(self._method, Piece(self._conditions[size], first, rows, seconds_a_call))

    def restore(self, size: Size, stores: Mapping[Size, Store], count: int) -> Part:
        """All that is kept of this cell, the first time. Its later replicates are drawn."""
        if size in self._saved:
            return {}
        found = Store()
        seconds = 0.0
        for piece in self._archive.kept(self._method, self._conditions[size]):
            if piece.first <= found.count < piece.end:
                seconds += piece.seconds * (piece.end - found.count)
                found.append(piece.rows.after(found.count, piece.first))
        if found.count:
            self._require_unchanged(size, found)
            self.seconds_a_call = seconds / found.count
        self._saved[size] = found.count
        return {size: found.rows(0, found.count)} if found.count else {}

    def discard(self, was_used: bool) -> None:
        if was_used:
            self._archive.forget_unsaved(self._method)
            raise UsageError(
                f"The method {self._method!r} gives other values in another process, and some of those may be in the "
                f"store. Call experiment.drop({self._method!r}), and run with parallel=False."
            )

    def _require_unchanged(self, size: Size, found: Store) -> None:
        for span in usual_spans(found, size, 1):
            if not self._repeats(span, found):
                self._archive.forget_unsaved(self._method)
                where = f" at {self._conditions[size]}" if self._conditions[size] else ""
                raise UsageError(
                    f"The method {self._method!r} no longer gives its stored replicates{where}. If it has changed, "
                    f"call experiment.drop({self._method!r}) once. If generate has, use another store. If neither "
                    "has, one of them draws from something other than rng."
                )

    def _repeats(self, span: Span, found: Store) -> bool:
        """An extra number that differs between any two calls, as a timing does, shows no change."""
        kept = found.rows(span.first, span.first + span.streams).fields
        first = self._drawn(span, found)
        if agree(first, kept):
            return True
        second = self._drawn(span, found)
        noisy = [key for key in first if key.startswith(EXTRA) and not agree({key: first[key]}, {key: second[key]})]
        return agree(first | {key: kept[key] for key in noisy if key in kept}, kept)

    def _drawn(self, span: Span, found: Store) -> Fields:
        return found.in_order(self._caller.draw(span).parts[0][span.size])
