"""Each option of a run is declared once, and reaches every place that its declaration names."""

import argparse
import json
import re
import shlex
from dataclasses import fields, replace
from pathlib import Path

import pytest

from esseen import RunSettings, UsageError
from esseen.command.invocations import invocations
from esseen.command.main import main
from esseen.options import OPTIONS, PYTEST_PREFIX, RunOptions, Use, options_for, spelling
from esseen.results.gathering.rerunning import rerun_command

EVERYTHING = RunOptions(
    out=Path("there"),
    seed=7,
    profile="thorough",
    time_limit=1.5,
    replicates=300,
    pin=Path("new.json"),
    accept=["a b", "-c"],
    baseline=Path("old.json"),
    scheduler="tcp://127.0.0.1:1",
    parallel=True,
    reuse=True,
    resume=True,
    workers=3,
    targets=["sgdct"],
    keyword="a or b",
    filters=["-m=slow"],
    title="Pricer",
    author="Risk",
    signoff=["Head"],
    replay=Path("earlier"),
    plan=True,
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def options_of(monkeypatch):
    """Gives the options with which a command would start its run."""
    received = []

    def receive(options, budget=None):
        received.append(options)
        return 0

    def parse(*arguments):
        assert main(arguments) == 0
        return received.pop()

    monkeypatch.setattr("esseen.command.run.run", receive)
    monkeypatch.setattr("esseen.command.plan.plan", receive)
    return parse


def test_the_sample_leaves_no_option_at_its_default():
    assert [name for name in OPTIONS if getattr(EVERYTHING, name) == getattr(RunOptions(), name)] == []


def test_esseen_run_takes_its_options(options_of):
    arguments = EVERYTHING.arguments(Use.RUN | Use.PYTEST, "--")
    options = options_of("run", "sgdct", "-k", "a or b", "-n", "3", *arguments)
    assert options == RunOptions(**EVERYTHING.values(Use.RUN))


def test_esseen_plan_takes_only_what_it_obeys(options_of):
    options = options_of("plan", "sgdct", "-k", "a or b", "--profile=thorough", "--seed=7")
    assert options == RunOptions(**EVERYTHING.values(Use.RUN | Use.PLAN))
    with pytest.raises(SystemExit):
        main(["plan", "--replicates=300"])


def test_esseen_run_passes_its_options_on_to_pytest():
    parser = argparse.ArgumentParser()
    for name, option in options_for(Use.PYTEST).items():
        parser.add_argument(PYTEST_PREFIX + spelling(name), dest=name, **option.parsing())
    [invocation] = invocations(EVERYTHING)
    given = parser.parse_args([word for word in invocation.arguments if word.startswith(PYTEST_PREFIX)])
    assert RunOptions.of(vars(given), None) == replace(RunOptions(**EVERYTHING.values(Use.PYTEST)), resume=False)


def test_the_project_gives_its_options_and_the_command_line_wins(options_of):
    values = EVERYTHING.values(Use.PROJECT)
    lines = [f"{spelling(name)} = {json.dumps(value, default=str)}" for name, value in values.items()]
    Path("pyproject.toml").write_text("\n".join(["[tool.esseen]", *lines]))
    assert options_of("run") == RunOptions(**values)
    assert options_of("run", "--seed=0") == replace(RunOptions(**values), seed=0)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("sed = 1", "cannot have sed"),
        ("accept = 'a'", "cannot have accept"),
        ("time_limit = 1", "cannot have time_limit.* time-limit"),
        ("seed = -1", "whole number"),
        ("seed =", "Cannot read"),
        ("reuse = 'yes'", "true or false"),
        ("targets = 'tests'", "give a list"),
        ("title = 1", "title under .* must be a text"),
        ("signoff = true", "must list who is to sign"),
    ],
)
def test_a_bad_option_of_the_project_gets_a_clear_message(tmp_path, table, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.esseen]\n{table}")
    with pytest.raises(UsageError, match=message):
        RunOptions.of({}, tmp_path)


def test_studies_have_the_same_defaults_with_and_without_a_run():
    defaults = {each.name: each.default for each in fields(RunSettings)}
    assert RunOptions().values(Use.STUDIES).items() <= defaults.items()


def test_a_summary_gives_back_the_options_that_it_holds():
    stored = json.loads(json.dumps(EVERYTHING.to_json()))
    assert stored.keys() == {"targets", "keyword", "filters", "time_limit", "replicates", "reuse", "baseline"}
    assert RunOptions.from_json(stored) == RunOptions(**EVERYTHING.values(Use.SUMMARY))


def test_a_summary_cannot_make_a_replay_write_or_connect():
    assert RunOptions.from_json({"pin": "b.json", "out": "there", "scheduler": "tcp://127.0.0.1:1"}) == RunOptions()


def test_a_rerun_keeps_the_options_that_overruled_the_project(options_of):
    Path("pyproject.toml").write_text("[tool.esseen]\nseed = 5\nprofile = 'thorough'")
    first = options_of("run", "--seed=0", "--profile=quick", "--replicates=300", "--pin=absent.json")
    command = rerun_command({"arguments": ["test_a.py"], "by_pytest": False}, first)
    again = options_of(*shlex.split(command)[1:])
    assert again == RunOptions(out=Path("esseen-rerun"), replicates=300, targets=["test_a.py"])


def test_the_manual_lists_the_options_of_esseen_run():
    page = (Path(__file__).parents[2] / "docs/running.md").read_text(encoding="utf-8")
    listed = set(re.findall(f"`{PYTEST_PREFIX}([a-z-]+)", page))
    assert listed == set(map(spelling, options_for(Use.RUN | Use.PYTEST)))
