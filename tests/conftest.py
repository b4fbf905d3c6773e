import json
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import esseen
from esseen.command.main import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def findings_are_only_returned():
    with esseen.unrecorded():
        yield


HEADER = "import os, warnings\nimport numpy as np, pytest\nfrom esseen import Study, checks, unrecorded\n"
HEADER += "def normal(rng, count):\n    return rng.standard_normal(count)\n"


@dataclass
class Project:
    """A user's folder, in which commands run as separate processes."""

    path: Path

    def write(self, name, source, header=HEADER):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(header + textwrap.dedent(source), encoding="utf-8")

    def run(self, module, *arguments):
        command = [sys.executable, "-P", "-m", module, *arguments]
        return subprocess.run(command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def start(self, module, *arguments, **options):
        command = [sys.executable, "-P", "-m", module, *arguments]
        return subprocess.Popen(
            command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
        )

    def wait_for(self, pattern, process):
        while not any(self.path.glob(pattern)):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.02)

    def esseen(self, *arguments):
        return self.run("esseen", *arguments)

    def pytest(self, *arguments):
        return self.run("pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *arguments)

    def summary(self, folder="esseen-report"):
        return json.loads((self.path / folder / "summary.json").read_text())

    def page(self, folder="esseen-report"):
        return (self.path / folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run
