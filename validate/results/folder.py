"""A run's folder. Files appear whole or not at all, and only files that esseen wrote are replaced."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esseen.errors import UsageError, full_disk_explained
from esseen.results import exports
from esseen.results.gathering import FORMAT, Summary
from esseen.results.locks import locked

if TYPE_CHECKING:
    import xarray as xr

    from esseen.stats.measure import Figure

REPORT, EVIDENCE, SUMMARY = "report.html", "evidence.nc", "summary.json"
CERTIFICATE, JUNIT, MARKDOWN, HISTORY = "certificate.json", "junit.xml", "summary.md", "history.html"
_CERTIFIED = (EVIDENCE, SUMMARY, REPORT)
_DRAFTS = ".esseen-draft-"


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
    **dict.fromkeys((REPORT, HISTORY), _starts_with_mark(b'<meta name="generator" content="esseen">')),
    **dict.fromkeys((SUMMARY, CERTIFICATE), _starts_with_mark(b'"generator": "esseen"')),
    **dict.fromkeys((JUNIT, MARKDOWN), _starts_with_mark(exports.MARK.encode())),
    EVIDENCE: _is_our_evidence,
}


def require_writable(folder: Path, names: Iterable[str] = (*_CERTIFIED, CERTIFICATE, JUNIT, MARKDOWN)) -> None:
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
    """Write a run's files, and return the report's path."""
    from esseen.results.evidence import build_evidence

    evidence = build_evidence(summary, figures)
    # Made in memory, because HDF5 does not survive a full disk cleanly.
    files = {EVIDENCE: bytes(evidence.to_netcdf(engine="h5netcdf")), SUMMARY: _summary_file(summary)}
    files[REPORT] = _report_file(evidence, files[EVIDENCE])
    certificate = {
        "format": FORMAT,
        "generator": "esseen",
        "sha256": {name: _digest(files[name]) for name in _CERTIFIED},
    }
    texts = {
        CERTIFICATE: json.dumps(certificate, indent=1),
        JUNIT: exports.junit(summary),
        MARKDOWN: exports.markdown(summary),
    }
    _write(folder, files | {name: text.encode() for name, text in texts.items()})
    return folder / REPORT


def rebuild_report(folder: Path) -> Path:
    from esseen.results.evidence import read_evidence

    _write(folder, {REPORT: _report_file(read_evidence(folder / EVIDENCE), (folder / EVIDENCE).read_bytes())})
    return folder / REPORT


def write_history(folders: Sequence[Path], out: Path) -> Path:
    from esseen.reports.history import render_history
    from esseen.results.evidence import read_evidence

    _write(
        out,
        {HISTORY: render_history([read_evidence(folder / EVIDENCE) for folder in folders]).encode(errors="replace")},
    )
    return out / HISTORY


def write_page(folder: Path, title: str, lead: str, tables: Sequence[Any], plots: "Mapping[str, Figure]") -> Path:
    """A report that has no claims, and so no evidence."""
    from esseen.reports.page import render_page

    if (folder / EVIDENCE).exists():
        raise UsageError(f"{folder} holds a run, whose report this would replace. Choose another folder.")
    page = render_page(title, lead, tables, [(name, figure.to_dataset()) for name, figure in plots.items()])
    _write(folder, {REPORT: page.encode(errors="replace")})
    return folder / REPORT


def changed_files(folder: Path) -> dict[str, str]:
    """What has become of each file that no longer matches the certificate."""
    try:
        certificate = json.loads((folder / CERTIFICATE).read_bytes())
        if certificate["format"] > FORMAT:
            raise UsageError(f"{folder / CERTIFICATE} has format {certificate['format']}. Upgrade esseen.")
        digests = {name: certificate["sha256"][name] for name in _CERTIFIED}
    except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise UsageError(
            f"{folder / CERTIFICATE} is missing or damaged. Give the folder that `esseen run` wrote."
        ) from None
    missing = {name: "is missing" for name in digests if not (folder / name).is_file()}
    changed = [
        name for name in digests if name not in missing and _digest((folder / name).read_bytes()) != digests[name]
    ]
    return missing | dict.fromkeys(changed, "has changed")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _summary_file(summary: Summary) -> bytes:
    return (json.dumps(summary, indent=1, allow_nan=False) + "\n").encode()


def _report_file(evidence: "xr.DataTree", evidence_file: bytes) -> bytes:
    from esseen.reports.page import render_report

    digests = {EVIDENCE: _digest(evidence_file), SUMMARY: _digest(_summary_file(json.loads(evidence.attrs["summary"])))}
    return render_report(evidence, digests).encode(errors="replace")


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """The drafts take their places only once all are complete, and runs that share a folder take turns."""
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


@contextmanager
def _explaining(folder: Path) -> Iterator[None]:
    try:
        with full_disk_explained(folder):
            yield
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror or error}. Choose another folder.") from None
