"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy and acts only once a claim is made."""

import argparse
import contextlib
import json
import os
from pathlib import Path
from typing import Any

import pytest

from esseen.errors import UsageError
from esseen.plugin import ordering
from esseen.plugin.controller import Controller
from esseen.plugin.naming import make_way, scope_of_test
from esseen.plugin.project import Project
from esseen.plugin.state import settings_now
from esseen.plugin.worker import Worker
from esseen.results import settings
from esseen.results.checkpoint import Checkpoint
from esseen.results.events import EventLog
from esseen.results.settings import LONG, THOROUGH
from esseen.studies.settings import RunSettings, supplying

_RUN = pytest.StashKey[RunSettings]()
_PROJECT = pytest.StashKey[Project]()
# What the controller decides once for all workers, which must collect the same tests in the same order.
_PLAN = pytest.StashKey[dict[str, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("esseen", "statistical validation with esseen")
    for name, details in settings.OPTIONS.items():
        group.addoption(f"--esseen-{name}", **details)
    # `esseen run` follows the run through one folder, owns the checkpoint in another, and writes the report itself.
    group.addoption("--esseen-events", type=Path, help=argparse.SUPPRESS)
    group.addoption("--esseen-checkpoint", type=Path, help=argparse.SUPPRESS)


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
    plan = json.loads(worker["esseen_plan"]) if worker else {}
    given = {name.removeprefix("esseen_"): value for name, value in vars(option).items() if name.startswith("esseen_")}
    given |= {"keyword": option.keyword, "markers": option.markexpr, "targets": option.file_or_dir}
    given |= {"seed": plan["seed"]} if plan else {}
    # `esseen run` has read the project's settings already.
    chosen = settings.Settings.of(given, None if log else config.invocation_params.dir)

    if folder := plan.get("checkpoint", option.esseen_checkpoint):
        checkpoint = Checkpoint(Path(folder), chosen, plan.get("resumed", chosen.resume))
    else:
        checkpoint = Checkpoint.of_new_run(chosen)
    checkpoint.watch.also(config.inipath, chosen.baseline, chosen.pin)
    start = config.invocation_params.dir
    folders = [Path(os.path.abspath(start / file)).parent for file in (chosen.pin, chosen.baseline) if file]
    # Of the baseline's folder and the working folder, the outer one is more likely to hold the whole project.
    project = config.stash[_PROJECT] = Project(
        [*(folder for folder in folders if folder in start.parents), start, *folders]
    )
    meetings, controller = None, None
    if worker:
        if log:
            from esseen.backends.lifetime import end_with_parent

            end_with_parent()
    else:
        controller = Controller(config, chosen, log, checkpoint)
        config.pluginmanager.register(controller)
        plan = {"seed": chosen.seed, "checkpoint": str(checkpoint.folder), "resumed": checkpoint.resumed}
        plan |= {"finished": list(controller.earlier), "seconds": ordering.earlier_seconds(chosen.out) if log else None}
    config.stash[_PLAN] = plan

    if chosen.pin or chosen.baseline:
        from esseen.plugin.meeting import Meetings
        from esseen.plugin.selection import Selection

        def announce(due: list[str]) -> None:
            if controller:
                controller.expect(due)
            else:
                config.workeroutput["esseen_due"] = json.dumps(due)  # type: ignore[attr-defined]

        selection = Selection(config, project, chosen.profile, plan["finished"])
        meetings = Meetings(chosen, selection, announce)
        config.pluginmanager.register(selection)
        config.pluginmanager.register(meetings)
    config.pluginmanager.register(plugin := Worker(config, project, checkpoint, meetings, log))
    return RunSettings(
        seed=chosen.seed,
        profile=chosen.profile,
        time_limit=chosen.time_limit,
        parallel=bool(chosen.parallel),
        scheduler=chosen.scheduler,
        cores=chosen.workers,
        neighbours=worker["workercount"] if worker else 1,
        journal=checkpoint,
        recorder=plugin.state,
    )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["esseen_plan"] = json.dumps(node.config.stash[_PLAN])


def pytest_collectstart(collector: pytest.Collector) -> None:
    """Only under `esseen run`: a plain pytest run keeps pytest's own rules of import."""
    if collector.config.option.esseen_events and isinstance(collector, pytest.Module):
        make_way(collector.path)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    plan, quick = config.stash[_PLAN], config.stash[_RUN].profile != "thorough"
    finished = set(plan["finished"])
    left_out = [item for item in items if item.nodeid in finished or (quick and item.get_closest_marker(THOROUGH))]
    if left_out:
        gone = set(left_out)
        items[:] = [item for item in items if item not in gone]
        config.hook.pytest_deselected(items=left_out)
    if plan["seconds"] is not None and (worker := getattr(config, "workerinput", None)):
        project = config.stash[_PROJECT]
        seconds = [plan["seconds"].get(scope_of_test(project, item).name, _guessed_seconds(item)) for item in items]
        items[:] = ordering.long_first(items, seconds, worker["workercount"])


def _guessed_seconds(item: pytest.Item) -> float:
    return ordering.LONG_SECONDS if item.get_closest_marker(LONG) or item.get_closest_marker(THOROUGH) else 0.0
