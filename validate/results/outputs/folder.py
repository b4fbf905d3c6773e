"""A run's folder. Files appear whole or not at all, and only files that esseen wrote are replaced."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from esseen.errors import UsageError, full_disk_explained
from esseen.locks import locked

REPORT = "report.html"
EVIDENCE = "evidence.nc"
SUMMARY = "summary.json"
CERTIFICATE = "certificate.json"
JUNIT = "junit.xml"
MARKDOWN = "summary.md"
HISTORY = "history.html"
CERTIFIED = (EVIDENCE, SUMMARY, REPORT, JUNIT, MARKDOWN)
OF_A_RUN = (CERTIFICATE, *CERTIFIED)
MARK = "<!-- written by esseen -->"
_MARKS = (MARK.encode(), b'<meta name="generator" content="esseen">', b'"generator": "esseen"')
_DRAFTS = ".esseen-draft-"


def is_ours(path: Path) -> bool:
    if path.name == EVIDENCE:
        import h5py

        with h5py.File(path) as evidence:
            return bool(evidence.attrs.get("generator") == "esseen")
    with path.open("rb") as file:
        start = file.read(400)
    return any(mark in start for mark in _MARKS)


def require_writable(folder: Path, names: Iterable[str] = OF_A_RUN) -> None:
    """Find out before a long run what would stop its files from being written. Leaves nothing behind."""
    with _explaining(folder):
        tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.absolute().parents) if path.exists())).close()
    for path in (folder / name for name in names):
        try:
            replaceable = not path.exists() or is_ours(path)
        except OSError:
            replaceable = False
        if not replaceable:
            raise UsageError(
                f"{path} is damaged or was not written by esseen, so it stays. Move it, or choose another folder."
            )


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all or none: the drafts take their places once all are complete. Runs in one folder take turns."""
    require_writable(folder, files)
    with _explaining(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder), tempfile.TemporaryDirectory(dir=folder, prefix=_DRAFTS) as drafts:
            for abandoned in folder.glob(f"{_DRAFTS}*"):
                if abandoned.name != Path(drafts).name:
                    shutil.rmtree(abandoned, ignore_errors=True)
            for name, content in files.items():
                (Path(drafts) / name).write_bytes(content)
            for name in files:
                (Path(drafts) / name).replace(folder / name)
                aside(folder / name).unlink(missing_ok=True)


def aside(path: Path) -> Path:
    """Where a file of the earlier run waits while a new run is under way."""
    return path.with_name(f".{path.name}.earlier")


def set_aside(folder: Path) -> bool:
    """Hide the earlier run's files, which would stand for a run that dies. It tells whether there were any.

    Renaming works on a full disk too. A folder that cannot be written is reported when the report is due.
    """
    moved = False
    present = [folder / name for name in OF_A_RUN if os.path.exists(folder / name)]
    with suppress(OSError), locked(folder):
        for path in present:
            with suppress(OSError):
                if is_ours(path):
                    path.replace(aside(path))
                    moved = True
    return moved


def put_back(folder: Path) -> None:
    """Undo `set_aside` after a run that had nothing to publish, unless another has published meanwhile."""
    with suppress(OSError), locked(folder):
        if not (folder / SUMMARY).exists():
            for name in reversed(OF_A_RUN):
                with suppress(FileNotFoundError):
                    aside(folder / name).replace(folder / name)


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        with full_disk_explained(folder):
            yield
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror or error}. Choose another folder.") from None
