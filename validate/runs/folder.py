"""A run's folder. Files appear whole or not at all, and only files that esseen wrote are replaced."""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esseen.errors import UsageError
from esseen.runs.gathering import Summary

if TYPE_CHECKING:
    import xarray as xr

REPORT, EVIDENCE, SUMMARY = "report.html", "evidence.nc", "summary.json"


def _starts_with_mark(mark: bytes) -> Callable[[Path], bool]:
    def is_ours(path: Path) -> bool:
        with path.open("rb") as file:
            return mark in file.read(400)

    return is_ours


def _is_our_evidence(path: Path) -> bool:
    import h5py

    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return bool(file.attrs.get("generator") == "esseen")


_IS_OURS = {
    REPORT: _starts_with_mark(b'<meta name="generator" content="esseen">'),
    SUMMARY: _starts_with_mark(b'"generator": "esseen"'),
    EVIDENCE: _is_our_evidence,
}


def require_writable(folder: Path, names: tuple[str, ...] = (REPORT, EVIDENCE, SUMMARY)) -> None:
    """Find out before a long run what would stop its files from being written. Leaves nothing behind."""
    with _explaining(folder):
        tempfile.TemporaryFile(dir=next(path for path in (folder, *folder.absolute().parents) if path.exists())).close()
    for path in (folder / name for name in names):
        try:
            replaceable = not path.exists() or _IS_OURS[path.name](path)
        except OSError:
            replaceable = False
        if not replaceable:
            raise UsageError(
                f"{path} is damaged or was not written by esseen, so it stays. Move it, or choose another folder."
            )


def publish(summary: Summary, figures: Mapping[str, Mapping[str, Any]], folder: Path) -> Path:
    """Write a run's three files, and return the report's path."""
    from esseen.runs.evidence import build_evidence

    evidence = build_evidence(summary, figures)
    with _replacing(folder, (EVIDENCE, SUMMARY, REPORT)) as drafts:
        # Written from memory, because HDF5 does not survive a full disk cleanly.
        (drafts / EVIDENCE).write_bytes(evidence.to_netcdf(engine="h5netcdf"))
        (drafts / SUMMARY).write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")
        _write_page(evidence, drafts / REPORT)
    return folder / REPORT


def rebuild_report(folder: Path) -> Path:
    from esseen.runs.evidence import read_evidence

    evidence = read_evidence(folder / EVIDENCE)
    with _replacing(folder, (REPORT,)) as drafts:
        _write_page(evidence, drafts / REPORT)
    return folder / REPORT


def _write_page(evidence: "xr.DataTree", path: Path) -> None:
    from esseen.reports import render_report

    path.write_text(render_report(evidence), encoding="utf-8", errors="replace")


@contextmanager
def _replacing(folder: Path, names: tuple[str, ...]) -> Iterator[Path]:
    """A folder for drafts, which take their places only once all are complete."""
    require_writable(folder, names)
    with _explaining(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".draft-") as drafts:
            yield Path(drafts)
            for name in names:
                (Path(drafts) / name).replace(folder / name)


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror or error}. Choose another folder.") from None
