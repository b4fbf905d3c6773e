"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy and acts only once a claim is made."""

import argparse
import contextlib
import json
import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any, TypedDict

import pytest

from esseen.errors import UsageError
from esseen.paths import relative
from esseen.plugin import ordering
from esseen.plugin.controller import Controller
from esseen.plugin.earlier import read_summary, withdraw_claims
from esseen.plugin.naming import make_way, scope_of_test
from esseen.plugin.project import Project
from esseen.plugin.state import settings_now
from esseen.plugin.worker import Worker
from esseen.results import settings
from esseen.results.checkpoint import Checkpoint
from esseen.results.events import Event, EventLog, without_folder
from esseen.results.settings import LONG, THOROUGH
from esseen.studies.settings import RunSettings, supplying


class _Plan(TypedDict):
    """What the controller decides once for all workers, which must collect the same tests in the same order."""

    seed: int
    checkpoint: str
    resumed: bool
    seconds: dict[str, float] | None
    only: list[str] | None


_RUN, _PROJECT = pytest.StashKey[RunSettings](), pytest.StashKey[Project]()
_PLAN, _OUTBOX = pytest.StashKey[_Plan](), pytest.StashKey[list[Event]]()
_CONTROLLER = "esseen-controller"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("esseen", "statistical validation with esseen")
    for name, details in settings.OPTIONS.items():
        group.addoption(f"--esseen-{name}", **details)
    # The folders in which `esseen run` follows the events, keeps the checkpoint, and finds a run to replay.
    for name in ("events", "checkpoint", "replay"):
        group.addoption(f"--esseen-{name}", type=Path, help=argparse.SUPPRESS)
    group.addoption("--esseen-plan", action="store_true", help=argparse.SUPPRESS)
    group.addoption("--esseen-reuse", action="store_const", const=True, help=argparse.SUPPRESS)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """A conftest.py that cannot be imported breaks every test, and ends pytest before any other hook."""
    try:
        return (yield)
    except Exception as error:
        given = early_config.known_args_namespace
        if not (given.help or given.version or given.collectonly):
            with contextlib.suppress(UsageError):
                withdraw_claims(settings.Settings.of({"out": given.esseen_out}, Path.cwd()).out, error)
        raise


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{THOROUGH}: run this test only in esseen's thorough profile")
    config.addinivalue_line("markers", f"{LONG}: `esseen run` starts this test early")
    try:
        run = config.stash[_RUN] = _set_up(config)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    stack = contextlib.ExitStack()
    stack.enter_context(supplying(lambda: settings_now(run)))
    config.add_cleanup(stack.close)


def _set_up(config: pytest.Config) -> RunSettings:
    option, worker = config.option, getattr(config, "workerinput", None)
    log = EventLog(option.esseen_events) if option.esseen_events else None
    plan: _Plan | None = json.loads(worker["esseen_plan"]) if worker else None
    given = {name.removeprefix("esseen_"): value for name, value in vars(option).items() if name.startswith("esseen_")}
    given |= {"keyword": option.keyword, "filters": _filters(config), "targets": config.args}
    given |= {"seed": plan["seed"]} if plan else {}
    # `esseen run` has read the project's settings already.
    chosen = settings.Settings.of(given, None if log else config.invocation_params.dir)

    if plan:
        checkpoint = Checkpoint(Path(plan["checkpoint"]), chosen, plan["resumed"])
    elif option.esseen_checkpoint:
        checkpoint = Checkpoint(option.esseen_checkpoint, chosen, chosen.resume)
    else:
        checkpoint = Checkpoint.of_new_run(chosen)
    checkpoint.imported.configuration = config.inipath
    start = config.invocation_params.dir
    folders = [Path(os.path.abspath(start / file)).parent for file in (chosen.pin, chosen.baseline) if file]
    # Of the baseline's folder and the working folder, the outer one is more likely to hold the whole project.
    project = config.stash[_PROJECT] = Project(
        [*(folder for folder in folders if folder in start.parents), start, *folders]
    )
    if not worker:
        config.pluginmanager.register(Controller(config, chosen, log, checkpoint), _CONTROLLER)
    elif log:
        from esseen.backends.lifetime import end_with_parent

        end_with_parent()
    plan = plan or {
        "seed": chosen.seed,
        "checkpoint": str(checkpoint.folder),
        "resumed": checkpoint.resumed,
        "seconds": read_summary(chosen.out).get("timings", {}).get("tests", {}) if log else None,
        "only": read_summary(chosen.replay).get("tests", {}).get("claimed") if chosen.replay else None,
    }
    config.stash[_PLAN] = plan

    outbox, meetings = config.stash.setdefault(_OUTBOX, []), None
    if chosen.pin or chosen.baseline:
        from esseen.plugin.meeting import Meetings
        from esseen.plugin.selection import Selection

        def announce(due: list[str]) -> None:
            if due:
                outbox.append({"event": "due", "names": due})

        selection = Selection(config, project, chosen.profile)
        meetings = Meetings(chosen, selection, announce)
        config.pluginmanager.register(selection)
        config.pluginmanager.register(meetings)
    config.pluginmanager.register(plugin := Worker(config, project, checkpoint, meetings, log, outbox))
    return RunSettings(
        seed=chosen.seed,
        profile=chosen.profile,
        time_limit=chosen.time_limit,
        replicates=chosen.replicates,
        reuse=chosen.reuse,
        parallel=bool(chosen.parallel),
        scheduler=chosen.scheduler,
        cores=chosen.workers,
        neighbours=worker["workercount"] if worker else 1,
        # Without the command that gathers the plan, unjudged claims would look like passing tests.
        plan=chosen.plan and bool(log),
        journal=None if chosen.plan else checkpoint,
        recorder=plugin.state,
    )


def _filters(config: pytest.Config) -> list[str]:
    """The options by which pytest leaves tests out, wherever they were given."""
    option = config.option
    values = {"-k": [option.keyword], "-m": [option.markexpr], "--deselect": option.deselect}
    for name, paths in [("--ignore", option.ignore), ("--ignore-glob", option.ignore_glob)]:
        values[name] = [relative(path) for path in paths or () if path]
    given = [f"{name}={value}" for name, each in values.items() for value in each or () if value]
    return given + [f"--{name}" for name in ("lf", "stepwise") if getattr(option, name, False)]


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["esseen_plan"] = json.dumps(node.config.stash[_PLAN])


def pytest_collectstart(collector: pytest.Collector) -> None:
    """Only under `esseen run`: a plain pytest run keeps pytest's own rules of import."""
    if collector.config.option.esseen_events and isinstance(collector, pytest.Module):
        make_way(collector.path)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    plan = config.stash[_PLAN]
    left_out = [item for item in items if not _is_wanted(item)]
    if left_out:
        gone = set(left_out)
        items[:] = [item for item in items if item not in gone]
        config.hook.pytest_deselected(items=left_out)
    if plan["seconds"] is not None and (worker := getattr(config, "workerinput", None)):
        project = config.stash[_PROJECT]
        long = {name: seconds for name, seconds in plan["seconds"].items() if seconds >= ordering.LONG_SECONDS}
        seconds = [long.get(scope_of_test(project, item).name, _guessed_seconds(item)) for item in items]
        items[:] = ordering.long_first(items, seconds, worker["workercount"])


def pytest_deselected(items: Sequence[pytest.Item]) -> None:
    """Record what was left out, but for the tests of another profile or of no interest to a replay."""
    if names := [item.nodeid for item in items if _is_wanted(item)]:
        items[0].config.stash[_OUTBOX].append({"event": "deselected", "names": names})


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Deliver the events that no report has carried."""
    config = session.config
    if controller := config.pluginmanager.get_plugin(_CONTROLLER):
        for event in config.stash[_OUTBOX]:
            controller.emit(event)
    else:
        config.workeroutput["esseen_events"] = json.dumps(config.stash[_OUTBOX])  # type: ignore[attr-defined]


def _is_wanted(item: pytest.Item) -> bool:
    only, profile = item.config.stash[_PLAN]["only"], item.config.stash[_RUN].profile
    in_profile = profile == "thorough" or not item.get_closest_marker(THOROUGH)
    return in_profile and (only is None or without_folder(item.nodeid) in only)


def _guessed_seconds(item: pytest.Item) -> float:
    return ordering.LONG_SECONDS if item.get_closest_marker(LONG) or item.get_closest_marker(THOROUGH) else 0.0
