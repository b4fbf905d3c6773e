"""Keeps the replicates of long tests in OUT/.unfinished/NAME, for a run that resumes them.

No verdict is kept: every test runs again.

settings.json      the run's identity: the format, and the options that decide the results
environment.json   the digests of the environment variables
inputs/            for each process, the fingerprints of the files that it had imported or read when it saved something
replicates/        a folder for each study and size
"""

import contextlib
import json
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from esseen.backends.reads import Reads
from esseen.errors import UsageError, full_disk_explained
from esseen.locks import locked
from esseen.options import OPTIONS, RunOptions, as_json
from esseen.paths import file_name, relative, write_whole
from esseen.results.outputs.folder import OF_A_RUN, aside
from esseen.results.resuming.environment import IGNORE, changed_variables, record_of
from esseen.results.resuming.fingerprints import Fingerprint, InputFiles

FORMAT = 4
UNFINISHED = ".unfinished"
# More than one, or a try without --resume, or a run of other tests, would end the work that the last one saved.
_MOST_KEPT = 3
# xdist workers outlive a killed pytest by 5 seconds.
_SECONDS_FOR_KILLED_PROCESSES = 8.0


def _identity(options: RunOptions) -> dict[str, Any]:
    """What tells one run from another, and may change a replicate. A refusal to resume quotes the keys."""
    identity = {
        "format": FORMAT,
        "Python": sys.version,
        "the digest of the working folder's path": file_name(os.getcwd())[:12],
    }
    # Two spellings of one selection are the same run.
    options = replace(options, targets=[relative(each) for each in options.targets], keyword=options.keyword or None)
    for name, option in OPTIONS.items():
        if option.binds_resume_as:
            identity[option.binds_resume_as] = as_json(getattr(options, name))
    return identity


class Checkpoint:
    """Each process of a run has its own handle on one folder, which exists only once there is something to save."""

    def __init__(self, folder: Path, options: RunOptions, resumed: bool, reads: Reads | None = None) -> None:
        """`reads` are those of this process, if it runs tests."""
        self.folder = folder
        self.resumed = resumed
        self.test_started = time.monotonic()
        out = Path(os.path.abspath(folder.parent.parent))
        published = [out / name for name in OF_A_RUN]
        self.inputs = InputFiles(reads or Reads(), [out / UNFINISHED, *published, *map(aside, published)])
        self._unsaved: list[Fingerprint] = []
        self.environment = record_of(os.environ)
        self._identity = _identity(options)
        self._out_is_new = not os.path.exists(folder.parent.parent)
        self._held: contextlib.ExitStack | None = None

    @classmethod
    def of_new_run(
        cls, options: RunOptions, reads: Reads | None = None, variables: Mapping[str, str] = os.environ
    ) -> "Checkpoint":
        """With `resume` it takes over the earlier run that had these options, files and variables, if there is any."""
        checkpoint = cls(options.out.absolute() / UNFINISHED / uuid.uuid4().hex, options, False, reads)
        checkpoint.environment = record_of(variables)
        earlier = _runs(checkpoint.folder.parent) if options.resume else {}
        if earlier:
            checkpoint._take_over(earlier, options.out, variables)
        return checkpoint

    def hold(self) -> None:
        """Mark the folder as in use for as long as this process lives."""
        if self._held is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._held = contextlib.ExitStack()
            self._held.enter_context(locked(self.folder, shared=True))
            if not (self.folder / "settings.json").exists():
                write_whole(self.folder / "environment.json", json.dumps(self.environment).encode())
                write_whole(self.folder / "settings.json", json.dumps(self._identity).encode())

    def save(self, name: Path, content: bytes) -> None:
        """A folder that cannot be written at all stops no test, and is reported when the report is due."""
        with contextlib.suppress(OSError), full_disk_explained(self.folder.parent.parent):
            self.hold()
            self._unsaved += self.inputs.new_fingerprints()
            if self._unsaved:
                write_whole(self.folder / "inputs" / f"{uuid.uuid4().hex}.json", json.dumps(self._unsaved).encode())
                self._unsaved = []
            write_whole(self.folder / "replicates" / name, content)

    def replicates(self, name: Path) -> Path:
        """The folder from which to read them back. It is emptied if the resumed run has itself changed an input.

        A fixture may have built a program anew, for one.
        """
        folder = self.folder / "replicates" / name
        if folder.exists() and self._change_of_files(self.folder):
            self.discard(name)
        return folder

    def discard(self, name: Path) -> None:
        shutil.rmtree(self.folder / "replicates" / name, ignore_errors=True)

    def close(self, complete: bool) -> None:
        """A complete run leaves nothing, and makes earlier tries at it needless. Of the others, the latest few stay."""
        if self._held:
            self._held.close()
        home = self.folder.parent
        if complete or not _saved_bytes(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            for index, (folder, identity) in enumerate(_runs(home).items()):
                if index >= _MOST_KEPT or (complete and identity == self._identity):
                    with locked(folder, wait=False) as idle:
                        if idle:
                            shutil.rmtree(folder, ignore_errors=True)
            home.rmdir()
            if self._out_is_new:
                home.parent.rmdir()

    def _take_over(self, earlier: dict[Path, dict[str, Any]], out: Path, variables: Mapping[str, str]) -> None:
        obstacles = {folder: self._obstacle(folder, identity, variables) for folder, identity in earlier.items()}
        fitting = [folder for folder, obstacle in obstacles.items() if not obstacle]
        if not fitting:
            closest = next((folder for folder in earlier if earlier[folder] == self._identity), next(iter(earlier)))
            raise UsageError(
                f"Cannot resume the run in {out}, because {obstacles[closest]}. "
                "Undo that, or start afresh without --resume."
            )
        # Whoever forgot --resume, and soon noticed, has left a later try with less in it.
        folder = max(fitting, key=_saved_bytes)
        deadline = time.monotonic() + _SECONDS_FOR_KILLED_PROCESSES
        while time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError), locked(folder, wait=False) as idle:
                if idle:
                    folder.rename(self.folder)
                    self.resumed = True
            if self.resumed:
                return self.hold()
            time.sleep(0.1)
        raise UsageError(f"Cannot resume the run in {out}, because it is still running. Wait for it, or stop it.")

    def _obstacle(self, folder: Path, identity: dict[str, Any], variables: Mapping[str, str]) -> str:
        for name, value in self._identity.items():
            if identity.get(name) != value:
                return f"{name} was {json.dumps(identity.get(name))} and is now {json.dumps(value)}"
        return self._change_of_files(folder) or _change_of_variables(folder, variables)

    def _change_of_files(self, folder: Path) -> str:
        files = list((folder / "inputs").glob("*.json"))
        states = _read_all(files)
        if len(states) < len(files):
            return "its record of the files that it read is damaged"
        changed = self.inputs.changed([Fingerprint(*each) for saved in states for each in saved])
        return f"{changed[0]} has changed" if changed else ""


def _change_of_variables(folder: Path, variables: Mapping[str, str]) -> str:
    saved = _read_all([folder / "environment.json"])
    if not saved:
        return "its record of the environment is damaged"
    changed = changed_variables(saved[0], variables)
    if not changed:
        return ""
    return (
        f"the environment has changed in {', '.join(changed)} "
        f"(if no subject depends on that, add {','.join(changed)} to the variable {IGNORE})"
    )


def _runs(home: Path) -> dict[Path, dict[str, Any]]:
    """The folder and the identity of each unfinished run, the latest first."""
    found = [(path.parent, identity) for path in home.glob("*/settings.json") for identity in _read_all([path])]
    return dict(sorted(found, key=lambda run: -run[0].stat().st_mtime))


def _saved_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*.npz"))


def _read_all(paths: Iterable[Path]) -> list[Any]:
    """A file that a power cut has left empty only costs the work that it held."""
    found = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):
            found.append(json.loads(path.read_bytes()))
    return found
