"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy and acts only once a claim is made."""

import argparse
import contextlib
import json
import os
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

import pytest

from esseen.errors import UsageError
from esseen.options import LONG, PYTEST_PREFIX, THOROUGH, RunOptions, Use, options_for, spelling
from esseen.paths import relative
from esseen.plugin import ordering
from esseen.plugin.controller import Controller
from esseen.plugin.examples import GivenTests
from esseen.plugin.naming import make_way, scope_of_test
from esseen.plugin.previous_run import read_summary, withdraw_claims
from esseen.plugin.start import Start
from esseen.plugin.worker import Worker
from esseen.results.gathering.events import Event, without_folder
from esseen.results.resuming.checkpoint import Checkpoint
from esseen.results.resuming.environment import Environment


class _Plan(TypedDict):
    """What the controller decides once for all workers, which must collect the same tests in the same order."""

    checkpoint: str
    resumed: bool
    environment: Environment
    seconds: dict[str, float] | None
    only: list[str] | None


_START = pytest.StashKey[Start]()
_COLLECTED = pytest.StashKey[list[pytest.Item]]()
_PLAN = pytest.StashKey[_Plan]()
_OUTBOX = pytest.StashKey[list[Event]]()
_CONTROLLER = "esseen-controller"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("esseen", "statistical validation with esseen")
    for name, option in options_for(Use.PYTEST).items():
        group.addoption(PYTEST_PREFIX + spelling(name), **option.parsing())
    # The folders in which `esseen run` follows the events and keeps the checkpoint.
    group.addoption("--esseen-events", type=Path, help=argparse.SUPPRESS)
    group.addoption("--esseen-checkpoint", type=Path, help=argparse.SUPPRESS)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    """A conftest.py may make studies. One that cannot be imported ends pytest before any other hook."""
    early_config.stash[_START] = Start(early_config)
    try:
        return (yield)
    except Exception as error:
        given = early_config.known_args_namespace
        if not (given.help or given.version or given.collectonly):
            with contextlib.suppress(UsageError):
                withdraw_claims(RunOptions.of({"out": given.esseen_out}, Path.cwd()).out, error)
        raise


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{THOROUGH}: run this test only in esseen's thorough profile")
    config.addinivalue_line("markers", f"{LONG}: `esseen run` starts this test early")
    # A conftest.py that loads the plugin does so too late for the hook above.
    if _START not in config.stash:
        config.stash[_START] = Start(config)
    config.stash[_START].parsed = config.option
    try:
        _set_up(config, config.stash[_START])
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None


def _set_up(config: pytest.Config, start: Start) -> None:
    worker = getattr(config, "workerinput", None)
    plan: _Plan | None = json.loads(worker["esseen_plan"]) if worker else None
    options = replace(start.options, keyword=config.option.keyword, filters=_filters(config), targets=config.args)
    checkpoint = start.journal.checkpoint = _checkpoint(config, start, options, plan)
    if not worker:
        config.pluginmanager.register(Controller(config, options, start.log, checkpoint), _CONTROLLER)
    elif start.log:
        from esseen.backends.lifetime import end_with_parent

        end_with_parent()
    config.stash[_PLAN] = plan or {
        "checkpoint": str(checkpoint.folder),
        "resumed": checkpoint.resumed,
        "environment": checkpoint.environment,
        "seconds": read_summary(options.out).get("timings", {}).get("tests", {}) if start.log else None,
        "only": read_summary(options.replay).get("tests", {}).get("claimed") if options.replay else None,
    }
    config.stash[_COLLECTED] = []

    outbox = config.stash.setdefault(_OUTBOX, [])
    baseline = None
    if options.pin or options.baseline:
        from esseen.plugin.baseline import BaselineHooks
        from esseen.plugin.collected import CollectedTests

        tests = CollectedTests(config, start.project, options.profile)
        baseline = BaselineHooks(options, tests, outbox)
        config.pluginmanager.register(tests)
        config.pluginmanager.register(baseline)
    config.pluginmanager.register(GivenTests(start.recorder))
    config.pluginmanager.register(Worker(start, checkpoint, baseline, outbox))


def _checkpoint(config: pytest.Config, start: Start, options: RunOptions, plan: _Plan | None) -> Checkpoint:
    if plan:
        checkpoint = Checkpoint(Path(plan["checkpoint"]), options, plan["resumed"], start.reads)
        checkpoint.environment = plan["environment"]
    elif config.option.esseen_checkpoint:
        checkpoint = Checkpoint(config.option.esseen_checkpoint, options, options.resume, start.reads)
    else:
        checkpoint = Checkpoint.of_new_run(options, start.reads, start.variables)
    checkpoint.inputs.configuration = config.inipath
    if config.pluginmanager.has_plugin("cacheprovider"):
        checkpoint.inputs.outputs.append(Path(os.path.abspath(config.rootpath / config.getini("cache_dir"))))
    return checkpoint


def _filters(config: pytest.Config) -> list[str]:
    """The options by which pytest leaves tests out, wherever they were given."""
    option = config.option
    values = {"-k": [option.keyword], "-m": [option.markexpr], "--deselect": option.deselect}
    for name, paths in [("--ignore", option.ignore), ("--ignore-glob", option.ignore_glob)]:
        values[name] = [relative(path) for path in paths or () if path]
    given = [f"{name}={value}" for name, each in values.items() for value in each or () if value]
    return given + [f"--{name}" for name in ("lf", "stepwise", "testmon") if getattr(option, name, False)]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: Sequence[Any]) -> None:
    for spec in specs:
        spec.env.update(config.stash[_START].for_workers(len(specs)))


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
        project = config.stash[_START].project
        long = {name: seconds for name, seconds in plan["seconds"].items() if seconds >= ordering.LONG_SECONDS}
        seconds = [long.get(scope_of_test(project, item).name, _guessed_seconds(item)) for item in items]
        items[:] = ordering.long_first(items, seconds, worker["workercount"])


def pytest_itemcollected(item: pytest.Item) -> None:
    item.config.stash[_COLLECTED].append(item)


def pytest_collection_finish(session: pytest.Session) -> None:
    """Record what was left out, but for the tests of another profile or of no interest to a replay.

    `pytest_deselected` would not tell, since plugins give it placeholders or do not call it.
    """
    chosen = set(session.items)
    names = [item.nodeid for item in session.config.stash[_COLLECTED] if item not in chosen and _is_wanted(item)]
    if names:
        session.config.stash[_OUTBOX].append({"event": "deselected", "names": names})


def pytest_sessionfinish(session: pytest.Session) -> None:
    """Deliver the events that no report has carried."""
    config = session.config
    controller = config.pluginmanager.get_plugin(_CONTROLLER)
    if controller:
        for event in config.stash[_OUTBOX]:
            controller.emit(event)
    else:
        config.workeroutput["esseen_events"] = json.dumps(config.stash[_OUTBOX])  # type: ignore[attr-defined]


def _is_wanted(item: pytest.Item) -> bool:
    only = item.config.stash[_PLAN]["only"]
    profile = item.config.stash[_START].options.profile
    in_profile = profile == "thorough" or not item.get_closest_marker(THOROUGH)
    return in_profile and (only is None or without_folder(item.nodeid) in only)


def _guessed_seconds(item: pytest.Item) -> float:
    return ordering.LONG_SECONDS if item.get_closest_marker(LONG) or item.get_closest_marker(THOROUGH) else 0.0
