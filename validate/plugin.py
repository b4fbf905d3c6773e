"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy and acts only once a claim is made."""

import argparse
from pathlib import Path
from typing import Any

import pytest

from esseen import context
from esseen.errors import UsageError
from esseen.runs import settings
from esseen.runs.events import EventLog
from esseen.runs.relay import Relay
from esseen.runs.tracker import Tracker

THOROUGH = "esseen_thorough"
_CONTEXT = pytest.StashKey[context.Context]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("esseen", "statistical validation with esseen")
    for name, details in settings.OPTIONS.items():
        group.addoption(f"--esseen-{name}", **details)
    # `esseen run` follows the run through this folder, and writes the report itself.
    group.addoption("--esseen-events", type=Path, help=argparse.SUPPRESS)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{THOROUGH}: run this test only in esseen's thorough profile")
    option, worker = config.option, getattr(config, "workerinput", None)
    log = EventLog(option.esseen_events) if option.esseen_events else None
    given = {name.removeprefix("esseen_"): value for name, value in vars(option).items() if name.startswith("esseen_")}
    given |= {"keyword": option.keyword, "targets": option.file_or_dir}
    # A random seed is drawn once, by the controller.
    given |= {"seed": worker["esseen_seed"]} if worker else {}
    try:
        # `esseen run` has read the project's settings already.
        chosen = settings.Settings.of(given, None if log else config.invocation_params.dir)
        state = config.stash[_CONTEXT] = context.Context(chosen.seed, chosen.profile, chosen.time_limit)
        config.pluginmanager.register(Tracker(config, state, chosen, log))
        if not worker:
            config.pluginmanager.register(Relay(config, chosen, log))
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    context.contexts.append(state)
    config.add_cleanup(context.contexts.pop)  # type: ignore[arg-type]


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["esseen_seed"] = node.config.stash[_CONTEXT].seed


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.stash[_CONTEXT].profile == "thorough":
        return
    if left_out := [item for item in items if item.get_closest_marker(THOROUGH)]:
        items[:] = [item for item in items if not item.get_closest_marker(THOROUGH)]
        config.hook.pytest_deselected(items=left_out)
