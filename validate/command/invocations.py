"""The pytest command lines behind `esseen run`."""

import difflib
import importlib.resources
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from esseen.backends import cores
from esseen.errors import UsageError
from esseen.options import RunOptions

# Every core already has a worker, and a thread count that varied with the workers would change the last bits of sums.
_ONE_THREAD = dict.fromkeys(cores.BLAS_VARIABLES, "1")
_MOST_WORKERS = 16
_PASSED_ON = ("seed", "profile", "time_limit", "replicates", "out", "pin", "baseline", "scheduler", "replay")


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
    home, known = suites_home(), built_in_suites()
    targets = list(dict.fromkeys(options.targets or known))
    suites, paths = [name for name in targets if name in known], [name for name in targets if name not in known]
    for name in suites if options.targets else ():
        if any(Path(name).rglob("*.py")) and Path(name).resolve() != (home / name).resolve():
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

    # Even one worker runs under xdist, so that a test that kills its process is reported and the rest still run.
    shared = [sys.executable, "-P", "-m", "pytest", "-p", "xdist", "-p", "esseen", "--tb=short", "--color=no", "-q"]
    shared += ["--maxschedchunk=1"]
    # Either the tests or the studies share the cores.
    shared += (
        ["-n", "1", "--esseen-parallel"]
        if options.parallel
        else ["-n", str(options.workers or min(cores.usable(), _MOST_WORKERS))]
    )
    passed_on = {name: getattr(options, name) for name in _PASSED_ON}
    shared += [f"--esseen-{name.replace('_', '-')}={value}" for name, value in passed_on.items() if value is not None]
    shared += [f"--esseen-accept={name}" for name in options.accept]
    shared += ["--esseen-plan"] * options.plan
    if options.reuse:
        shared.append("--esseen-reuse")
    shared += [f"-k={options.keyword}"] if options.keyword else []

    planned, inherited = [], _ONE_THREAD | dict(os.environ)
    inherited |= {"ESSEEN_WORKERS": str(options.workers)} if options.workers else {}
    if suites:
        isolated = ["-c", str(home / "pytest.ini"), "--disable-plugin-autoload", "-p", "no:cacheprovider"]
        environment = {name: value for name, value in inherited.items() if not name.startswith("PYTEST_")}
        planned.append(Invocation([*shared, *isolated, *(str(home / name) for name in suites)], environment))
    if paths:
        # pytest would read a leading - or @ as an option or a file of options.
        safe = [os.path.join(".", path) for path in paths]
        planned.append(Invocation([*shared, *options.filters, *safe], inherited))
    return planned
