"""The options that `esseen run` has as --NAME, and pytest as --esseen-NAME."""

import argparse
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from esseen.backends.cores import read_count
from esseen.errors import UsageError
from esseen.paths import relative
from esseen.studies.settings import DEFAULT_SEED, PROFILES

DEFAULT_FOLDER = Path("esseen-report")
THOROUGH, LONG = "esseen_thorough", "esseen_long"

# Larger integers do not survive JSON readers that hold numbers as doubles.
_SEED_LIMIT = 2**53


def _seed(text: str) -> int:
    if text == "random":
        return random.SystemRandom().randrange(10**9)
    if not (text.isdecimal() and int(text) < _SEED_LIMIT):
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to 2^53 - 1, or 'random', not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a positive number of seconds, not {text!r}")


def _replicates(text: str) -> int:
    if not (text.isdecimal() and 2 <= int(text) < 2**40):
        raise argparse.ArgumentTypeError(f"give a whole number of at least 2, such as 2000, not {text!r}")
    return int(text)


def _workers(text: str) -> int:
    try:
        return read_count(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(error) from None


def _profile(text: str) -> str:
    if text not in PROFILES:
        raise argparse.ArgumentTypeError(f"give {' or '.join(PROFILES)}, not {text!r}")
    return text


OPTIONS: dict[str, dict[str, Any]] = {
    "out": {"type": Path, "metavar": "DIR", "help": f"folder for the report and evidence (default: {DEFAULT_FOLDER})"},
    "seed": {"type": _seed, "metavar": "N", "help": f"a whole number, or 'random' (default: {DEFAULT_SEED})"},
    "profile": {"type": _profile, "metavar": "NAME", "help": "quick (default), or thorough, which adds slow claims"},
    "time-limit": {"type": _seconds, "metavar": "SECONDS", "help": "end a check that is undecided after this long"},
    "replicates": {"type": _replicates, "metavar": "N", "help": "a fixed effort: pass at the tolerance that N certify"},
    "pin": {"type": Path, "metavar": "FILE", "help": "add new studies to this baseline, and compare the others"},
    "accept": {
        "action": "append",
        "metavar": "NAME",
        "help": "renew this study's pin, or drop it if the study is gone; OLD=NEW carries it over to a new name",
    },
    "baseline": {"type": Path, "metavar": "FILE", "help": "compare every study with its pin in this baseline"},
    "scheduler": {"type": str, "metavar": "ADDRESS", "help": "draw replicates on the Dask cluster at this address"},
    "parallel": {"action": "store_const", "const": True, "help": "draw every study in other processes"},
    "resume": {"action": "store_true", "help": "continue the run that was cut short in this folder"},
}
WORKERS: dict[str, Any] = {"type": _workers, "metavar": "N", "help": "cores to use (default: all, up to 16)"}


@dataclass(frozen=True)
class RunOptions:
    """The choices for one run. `replay` is the folder of a run, whose tests with claims are the only ones to run."""

    out: Path = DEFAULT_FOLDER
    seed: int = DEFAULT_SEED
    profile: str = PROFILES[0]
    time_limit: float | None = None
    replicates: int | None = None
    pin: Path | None = None
    accept: Sequence[str] = ()
    baseline: Path | None = None
    scheduler: str | None = None
    parallel: bool = False
    reuse: bool = False
    resume: bool = False
    workers: int | None = None
    targets: Sequence[str] = ()
    keyword: str | None = None
    filters: Sequence[str] = ()
    replay: Path | None = None
    plan: bool = False
    title: str = ""
    author: str = ""
    signoff: Sequence[str] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any], project: Path | None) -> "RunOptions":
        """What was given, over [tool.esseen] in the nearest pyproject.toml at or above `project`, over the defaults."""
        chosen = {key: value for key, value in given.items() if key in cls.__annotations__ and value not in (None, [])}
        settings = cls(**(_configured(project) if project else {}) | chosen)
        if not settings.accept or settings.pin:
            return settings
        if not settings.baseline:
            raise UsageError("--accept needs the file that holds the pin. Give it with --baseline or --pin.")
        return replace(settings, pin=settings.baseline)


def read_front(name: str, value: Any, where: str = "") -> Any:
    """A text for the cover; or for `signoff` a list of roles, which may be given as one."""
    if name != "signoff":
        if isinstance(value, str):
            return value.strip()
        raise UsageError(f"{name}{where} must be a text, not {value!r}.")
    roles = [value] if isinstance(value, str) else value
    if isinstance(roles, list | tuple) and all(isinstance(role, str) for role in roles):
        return [role for role in roles if role.strip()]
    raise UsageError(f'signoff{where} must list who is to sign, as in ["Validator", "Head of risk"], not {value!r}.')


def _configured(project: Path) -> dict[str, Any]:
    file = next((path for folder in (project, *project.parents) if (path := folder / "pyproject.toml").is_file()), None)
    if file is None or b"esseen" not in (content := file.read_bytes()):
        return {}
    import tomllib

    try:
        table = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("esseen", {})
    except ValueError as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    readers = {name: details["type"] for name, details in OPTIONS.items() if "type" in details and name != "pin"}
    readers |= {"workers": _workers}
    found: dict[str, Any] = {}
    for name, value in table.items():
        if name == "targets" and isinstance(value, list):
            found[name] = [
                relative(path) if (path := file.parent / each).exists() else each for each in map(str, value)
            ]
        elif name in ("title", "author", "signoff"):
            found[name] = read_front(name, value, f" under [tool.esseen] in {file}")
        elif name in ("parallel", "reuse") and isinstance(value, bool):
            found[name] = value
        elif name in readers:
            try:
                value = readers[name](str(value))
            except argparse.ArgumentTypeError as error:
                raise UsageError(f"For {name} under [tool.esseen] in {file}, {error}.") from None
            found[name.replace("-", "_")] = Path(relative(file.parent / value)) if isinstance(value, Path) else value
        else:
            raise UsageError(
                f"[tool.esseen] in {file} cannot have {name} = {value!r}. "
                f"It takes {', '.join(readers)}, parallel and reuse (true or false), a list of targets, "
                "title, author and signoff."
            )
    return found
