"""The pytest command lines behind `esseen run`."""

import ast
import difflib
import importlib.resources
import importlib.util
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from esseen.backends import cores
from esseen.errors import UsageError
from esseen.options import PYTEST_PREFIX, RunOptions, Use

# Every core already has a worker, and a thread count that varied with the workers would change the last bits of sums.
_ONE_THREAD = dict.fromkeys(cores.BLAS_VARIABLES, "1")
_MOST_WORKERS = 16
_FOR_SUITES = ("numba", "sympy", "statsmodels")


@dataclass(frozen=True)
class Invocation:
    arguments: list[str]
    environment: dict[str, str]


def suites_home() -> Path:
    # In an editable install the files are links to the checkout, and the folders are not.
    return Path(str(importlib.resources.files("esseen.suites") / "__init__.py")).resolve().parent


def built_in_suites() -> list[str]:
    return sorted(folder.name for folder in suites_home().iterdir() if any(folder.glob("test_*.py")))


def invocations(options: RunOptions) -> list[Invocation]:
    """One pytest for the built-in suites, shut off from the user's configuration, and one that obeys it for theirs."""
    home = suites_home()
    suites, paths = _suites_and_paths(options.targets)
    inherited = _ONE_THREAD | dict(os.environ)
    if options.workers:
        inherited["ESSEEN_WORKERS"] = str(options.workers)

    planned = []
    if suites:
        if not all(map(importlib.util.find_spec, _FOR_SUITES)):
            raise UsageError(
                "The built-in suites need the whole install: run pip install on esseen without --no-deps. To run your "
                "own tests, name their file or folder."
            )
        isolated = ["-c", str(home / "pytest.ini"), "--disable-plugin-autoload", "-p", "no:cacheprovider"]
        environment = {name: value for name, value in inherited.items() if not name.startswith("PYTEST_")}
        planned.append(
            Invocation(
                [*_shared_arguments(options, math.inf), *isolated, *(str(home / name) for name in suites)], environment
            )
        )
    if paths:
        # pytest would read a leading - or @ as an option or a file of options.
        safe = [os.path.join(".", path) for path in paths]
        shared = _shared_arguments(options, sum(map(_tests_in_sight, paths)))
        planned.append(Invocation([*shared, *options.filters, *safe], inherited))
    return planned


def _suites_and_paths(targets: Sequence[str]) -> tuple[list[str], list[str]]:
    """The targets that are built-in suites, and those that are the user's own. No target stands for all suites."""
    known = built_in_suites()
    if not targets:
        return known, []
    suites = [name for name in dict.fromkeys(targets) if name in known]
    paths = [name for name in dict.fromkeys(targets) if name not in known]
    for name in suites:
        if any(Path(name).rglob("*.py")) and Path(name).resolve() != (suites_home() / name).resolve():
            raise UsageError(
                f"{name!r} is both a built-in suite and a folder here. Write ./{name} for the folder, or run the suite "
                "from another folder."
            )
    for path in paths:
        if not os.path.exists(path.partition("::")[0]):
            guess = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(path, known, n=1))
            raise UsageError(
                f"{path!r} is neither a suite nor a file or folder.{guess} The suites are {', '.join(known)}."
            )
    return suites, paths


def _tests_in_sight(path: str) -> float:
    """The tests in a file of plain functions, or inf if only pytest can count them. No result depends on it."""
    try:
        statements = ast.parse(Path(path).read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return math.inf
    tests = [each for each in statements if isinstance(each, ast.FunctionDef) and each.name.startswith("test")]
    may_be_more = any(isinstance(each, ast.ClassDef) for each in statements)
    may_be_more |= any(test.decorator_list or test.args.args for test in tests)
    return len(tests) if tests and not may_be_more else math.inf


def _shared_arguments(options: RunOptions, tests: float) -> list[str]:
    """The start of each pytest command line. A worker takes a second to start, so there are no more than `tests`."""
    # Either the tests or the studies share the cores.
    workers = 1 if options.parallel else options.workers or min(cores.usable(), _MOST_WORKERS, tests)
    # Even one worker runs under xdist, so that a test that kills its process is reported and the rest still run.
    arguments = [sys.executable, "-P", "-m", "pytest", "-p", "xdist", "-p", "esseen", "--tb=short", "--color=no", "-q"]
    arguments += ["--maxschedchunk=1", "-n", str(workers)]
    # pytest is told to resume only once an unfinished run has been found.
    arguments += replace(options, resume=False).arguments(Use.PYTEST, PYTEST_PREFIX)
    if options.keyword:
        arguments.append(f"-k={options.keyword}")
    return arguments
