"""Which code ran, when, and on what."""

import datetime
import importlib.metadata
import importlib.util
import platform
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from esseen.results.outputs.folder import CERTIFICATE, is_ours


@dataclass(frozen=True)
class Circumstances:
    """All that a result takes from the clock and the machine."""

    started: str
    seconds: float
    provenance: dict[str, Any]
    versions: dict[str, str]

    @classmethod
    def of(
        cls, provenance: dict[str, Any], started: float | None = None, imported: Mapping[str, str] | None = None
    ) -> Self:
        """The circumstances of work that ends now. `imported` has the versions of the packages under test."""
        now = time.time()
        started = now if started is None else started
        date = datetime.datetime.fromtimestamp(started, datetime.UTC).isoformat(timespec="seconds")
        return cls(date, round(now - started, 3), provenance, {**(imported or {}), **_versions()})


def _versions() -> dict[str, str]:
    packages = ["esseen", "numpy", "scipy", *(["numba"] if importlib.util.find_spec("numba") else [])]
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in packages}


def provenance(folder: Path) -> dict[str, Any]:
    """The commit of the working folder, if any, and whether anything but the folders of runs differs from it."""
    commit = _git("rev-parse", "HEAD")
    runs = [folder.resolve(), *(each.parent for each in Path.cwd().resolve().glob(f"*/{CERTIFICATE}") if is_ours(each))]
    own = [f":(exclude,literal){each}" for each in runs if Path.cwd().resolve() in each.parents]
    dirty = bool(_git("status", "--porcelain", "--", ":/", *own)) if commit else None
    return {
        "commit": commit or None,
        "dirty": dirty,
        "processor": _processor(),
    }


def _processor() -> str:
    """With the model that Numba compiles for, if that is installed."""
    if not importlib.util.find_spec("llvmlite"):
        return platform.machine()
    from llvmlite import binding

    return f"{platform.machine()} {binding.get_host_cpu_name()}"


def _git(*arguments: str) -> str:
    try:
        return (
            subprocess.run(["git", "--no-optional-locks", *arguments], capture_output=True, check=True)
            .stdout.decode(errors="replace")
            .strip()
        )
    except (OSError, subprocess.CalledProcessError):
        return ""
