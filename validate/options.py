"""The options of a run of tests. Each is declared once, as a field of `RunOptions` that says where it is used.

The plugin loads this, so it uses the standard library alone.
"""

import argparse
import enum
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from esseen.backends.cores import read_count
from esseen.errors import UsageError
from esseen.paths import relative
from esseen.studies.settings import DEFAULT_SEED, PROFILES

DEFAULT_FOLDER = Path("esseen-report")
THOROUGH = "esseen_thorough"
LONG = "esseen_long"
PYTEST_PREFIX = "--esseen-"

# Larger integers do not survive JSON readers that hold numbers as doubles.
_SEED_LIMIT = 2**53


class Use(enum.Flag):
    """The places in which an option can be given, and those to which its value goes."""

    RUN = enum.auto()
    """`esseen run` takes it as --NAME."""
    PYTEST = enum.auto()
    """pytest takes it as --esseen-NAME, and `esseen run` passes it on so."""
    PROJECT = enum.auto()
    """[tool.esseen] takes it."""
    PLAN = enum.auto()
    """`esseen plan` obeys it, and takes it where `esseen run` does."""
    STUDIES = enum.auto()
    """Studies get it as the field of `RunSettings` that has its name."""
    SUMMARY = enum.auto()
    """summary.json holds it under `command`, and `esseen verify --replay` repeats it."""
    RERUN = enum.auto()
    """The command that runs one test again has it."""

    ANYWHERE = RUN | PYTEST | PROJECT


@dataclass(frozen=True)
class Option:
    """An option that takes one value.

    Attributes:
        read: Turns the text that was given into the value, or raises `argparse.ArgumentTypeError`.
        flags: Its spellings for `esseen run`, if not just --NAME.
        binds_resume_as: If a run can be resumed only with the same value, what the refusal calls it.
    """

    uses: Use
    read: Callable[[str], Any] = str
    metavar: str | None = None
    help: str = argparse.SUPPRESS
    flags: tuple[str, ...] = ()
    binds_resume_as: str = ""

    def parsing(self) -> dict[str, Any]:
        """The keywords for argparse's `add_argument`."""
        return {"type": self.read, "metavar": self.metavar, "help": self.help}

    def arguments(self, flag: str, value: Any) -> list[str]:
        """The words that give this value on a command line."""
        return [] if value is None else [f"{flag}={value}"]

    def configured(self, key: str, value: Any, file: Path) -> Any:
        """The value that `key = value` under [tool.esseen] in the file stands for. Paths start from that file."""
        found = self.read(str(value))
        return Path(relative(file.parent / found)) if isinstance(found, Path) else found


class Switch(Option):
    """An option that is on or off."""

    def parsing(self) -> dict[str, Any]:
        # With store_true, a switch that was not given would overrule [tool.esseen].
        return {"action": "store_const", "const": True, "help": self.help}

    def arguments(self, flag: str, value: Any) -> list[str]:
        return [flag] if value else []

    def configured(self, key: str, value: Any, file: Path) -> Any:
        if not isinstance(value, bool):
            raise argparse.ArgumentTypeError(f"give true or false, not {value!r}")
        return value


class Repeated(Option):
    """An option that may be given many times."""

    def parsing(self) -> dict[str, Any]:
        return super().parsing() | {"action": "append"}

    def arguments(self, flag: str, value: Any) -> list[str]:
        return [f"{flag}={each}" for each in value]


class Targets(Option):
    """The suites, files and folders that follow a command."""

    def parsing(self) -> dict[str, Any]:
        return super().parsing() | {"nargs": "*"}

    def configured(self, key: str, value: Any, file: Path) -> Any:
        if not isinstance(value, list):
            raise argparse.ArgumentTypeError(f'give a list, such as ["tests"], not {value!r}')
        names = map(str, value)
        return [relative(file.parent / name) if (file.parent / name).exists() else name for name in names]


class CoverText(Option):
    """The author's words for the cover of the report."""

    def configured(self, key: str, value: Any, file: Path) -> Any:
        return read_front(key, value, f" under [tool.esseen] in {file}")


def read_seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a positive number of seconds, not {text!r}")


def _read_seed(text: str) -> int:
    if text == "random":
        return random.SystemRandom().randrange(10**9)
    if not (text.isdecimal() and int(text) < _SEED_LIMIT):
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to 2^53 - 1, or 'random', not {text!r}")
    return int(text)


def _read_replicates(text: str) -> int:
    if not (text.isdecimal() and 2 <= int(text) < 2**40):
        raise argparse.ArgumentTypeError(f"give a whole number of at least 2, such as 2000, not {text!r}")
    return int(text)


def _read_workers(text: str) -> int:
    try:
        return read_count(text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(error) from None


def _read_profile(text: str) -> str:
    if text not in PROFILES:
        raise argparse.ArgumentTypeError(f"give {' or '.join(PROFILES)}, not {text!r}")
    return text


@dataclass(frozen=True)
class RunOptions:
    """The user's choices for one run of tests."""

    out: Annotated[
        Path,
        Option(
            Use.ANYWHERE | Use.RERUN, Path, "DIR", f"folder for the report and evidence (default: {DEFAULT_FOLDER})"
        ),
    ] = DEFAULT_FOLDER
    seed: Annotated[
        int,
        Option(
            Use.ANYWHERE | Use.PLAN | Use.STUDIES | Use.RERUN,
            _read_seed,
            "N",
            f"a whole number, or 'random' (default: {DEFAULT_SEED})",
            binds_resume_as="the seed",
        ),
    ] = DEFAULT_SEED
    profile: Annotated[
        str,
        Option(
            Use.ANYWHERE | Use.PLAN | Use.STUDIES | Use.RERUN,
            _read_profile,
            "NAME",
            "quick (default), or thorough, which adds slow claims",
            binds_resume_as="the profile",
        ),
    ] = PROFILES[0]
    time_limit: Annotated[
        float | None,
        Option(
            Use.ANYWHERE | Use.STUDIES | Use.SUMMARY | Use.RERUN,
            read_seconds,
            "SECONDS",
            "end a check that is undecided after this long",
        ),
    ] = None
    replicates: Annotated[
        int | None,
        Option(
            Use.ANYWHERE | Use.STUDIES | Use.SUMMARY | Use.RERUN,
            _read_replicates,
            "N",
            "a fixed effort: pass at the tolerance that N certify",
        ),
    ] = None
    pin: Annotated[
        Path | None,
        Option(Use.RUN | Use.PYTEST, Path, "FILE", "add new studies to this baseline, and compare the others"),
    ] = None
    accept: Annotated[
        Sequence[str],
        Repeated(
            Use.RUN | Use.PYTEST,
            str,
            "NAME",
            "renew this study's pin, or drop it if the study is gone; OLD=NEW carries it over to a new name",
        ),
    ] = ()
    baseline: Annotated[
        Path | None,
        Option(
            Use.ANYWHERE | Use.SUMMARY | Use.RERUN, Path, "FILE", "compare every study with its pin in this baseline"
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(Use.ANYWHERE | Use.STUDIES, str, "ADDRESS", "draw replicates on the Dask cluster at this address"),
    ] = None
    parallel: Annotated[bool, Switch(Use.ANYWHERE | Use.STUDIES, help="draw every study in other processes")] = False
    reuse: Annotated[bool, Switch(Use.PYTEST | Use.PROJECT | Use.PLAN | Use.STUDIES | Use.SUMMARY)] = False
    resume: Annotated[
        bool,
        Switch(Use.RUN | Use.PYTEST, help="continue the run that was cut short in this folder"),
    ] = False

    # pytest has its own arguments for these four.
    workers: Annotated[
        int | None,
        Option(Use.RUN | Use.PROJECT, _read_workers, "N", "cores to use (default: all, up to 16)", ("-n", "--workers")),
    ] = None
    targets: Annotated[
        Sequence[str],
        Targets(
            Use.RUN | Use.PROJECT | Use.PLAN | Use.SUMMARY,
            str,
            "SUITE or PATH",
            "default: all built-in suites",
            binds_resume_as="the list of targets",
        ),
    ] = ()
    keyword: Annotated[
        str | None,
        Option(
            Use.RUN | Use.PLAN | Use.SUMMARY,
            str,
            "EXPRESSION",
            "take only the tests that match, as in pytest",
            flags=("-k",),
            binds_resume_as="-k",
        ),
    ] = None
    filters: Annotated[Sequence[str], Repeated(Use.SUMMARY)] = ()
    """The arguments by which pytest leaves tests out, such as -m=slow."""

    title: Annotated[str, CoverText(Use.PROJECT)] = ""
    author: Annotated[str, CoverText(Use.PROJECT)] = ""
    signoff: Annotated[Sequence[str], CoverText(Use.PROJECT)] = ()

    # Only esseen's own commands set these two.
    replay: Annotated[Path | None, Option(Use.PYTEST, Path)] = None
    """The folder of a run, whose tests with claims are the only ones to run."""
    plan: Annotated[bool, Switch(Use.PYTEST | Use.STUDIES)] = False

    @classmethod
    def of(cls, given: Mapping[str, Any], project: Path | None) -> "RunOptions":
        """What was given, over [tool.esseen] in the nearest pyproject.toml at or above `project`, over the defaults."""
        configured = _configured(project) if project else {}
        chosen = {name: value for name, value in given.items() if value not in (None, [])}
        options = cls(**configured | chosen)
        if not options.accept or options.pin:
            return options
        if not options.baseline:
            raise UsageError("--accept needs the file that holds the pin. Give it with --baseline or --pin.")
        return replace(options, pin=options.baseline)

    @classmethod
    def from_json(cls, command: Mapping[str, Any]) -> "RunOptions":
        """The options in the key `command` of a summary. Those that an earlier release did not store are defaults."""
        found: dict[str, Any] = {}
        for name, option in options_for(Use.SUMMARY).items():
            value = command.get(name)
            if value is not None:
                found[name] = Path(value) if option.read is Path else value
        return cls(**found)

    def to_json(self) -> dict[str, Any]:
        """The key `command` of a summary."""
        return {name: as_json(value) for name, value in self.values(Use.SUMMARY).items()}

    def values(self, use: Use) -> dict[str, Any]:
        """The values of the options that have this use, by their names."""
        return {name: getattr(self, name) for name in options_for(use)}

    def arguments(self, use: Use, prefix: str) -> list[str]:
        """The options that have this use, as words for a command whose flags start with `prefix`."""
        words = []
        for name, value in self.values(use).items():
            words += OPTIONS[name].arguments(prefix + spelling(name), value)
        return words


OPTIONS: dict[str, Option] = {each.name: get_args(each.type)[1] for each in fields(RunOptions)}


def options_for(use: Use) -> dict[str, Option]:
    """The options that have this use, or all of these uses, by their names."""
    return {name: option for name, option in OPTIONS.items() if use in option.uses}


def spelling(name: str) -> str:
    """The name of an option as command lines and [tool.esseen] write it."""
    return name.replace("_", "-")


def as_json(value: Any) -> Any:
    """The value of an option as files hold it. Paths start from the working folder."""
    if isinstance(value, Path):
        return relative(value)
    return list(value) if isinstance(value, tuple) else value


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
    """The options under [tool.esseen] in the nearest pyproject.toml at or above this folder."""
    candidates = (folder / "pyproject.toml" for folder in (project, *project.parents))
    file = next(filter(Path.is_file, candidates), None)
    if file is None:
        return {}
    names = {spelling(name): name for name in options_for(Use.PROJECT)}
    found = {}
    for key, value in _table_in(file).items():
        if key not in names:
            raise UsageError(f"[tool.esseen] in {file} cannot have {key} = {value!r}. It takes {', '.join(names)}.")
        try:
            found[names[key]] = OPTIONS[names[key]].configured(key, value, file)
        except argparse.ArgumentTypeError as error:
            raise UsageError(f"For {key} under [tool.esseen] in {file}, {error}.") from None
    return found


def _table_in(file: Path) -> dict[str, Any]:
    """The table [tool.esseen]. A file that does not mention esseen is not parsed."""
    content = file.read_bytes()
    if b"esseen" not in content:
        return {}
    import tomllib

    try:
        table: dict[str, Any] = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("esseen", {})
    except ValueError as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    return table
