import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from scipy import stats

import esseen
from esseen.backends.lifetime import family_of, send_to_all
from esseen.command.main import main

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# `make test-fast` leaves out the tests that run a command, a cluster or a browser, these files, and any marked slow.
SLOW_FIXTURES = {"project", "cluster", "browser", "each_browser"}
SLOW_FILES = {
    "test_american_oracles.py",
    "test_calibration_edges.py",
    "test_compiling.py",
    "test_docs.py",
    "test_fit_intervals.py",
    "test_mixing.py",
    "test_properties.py",
}


def pytest_itemcollected(item):
    if item.path.name in SLOW_FILES or SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def findings_are_only_returned():
    with esseen.unrecorded():
        yield


HEADER = "import os, warnings\nimport numpy as np, pytest\nfrom esseen import Study, checks, unrecorded\n"
HEADER += "def normal(rng, count):\n    return rng.standard_normal(count)\n"

# These plugins take over the running of tests. A command has neither, unless it turns one off so as to use the other.
NO_RERUNS = {"no:flaky", "no:rerunfailures"}


class Process(subprocess.Popen):
    """A command that is killed at its deadline with all that it started, which ends every wait for it or its output."""

    def __init__(self, command, seconds, **options):
        # A background job ignores SIGINT, and so would its children. A handler is not inherited.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, lambda *_: None)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        super().__init__(command, **pipes | options)
        self.is_overdue = False
        self._deadline = threading.Timer(seconds, self.expire)
        self._deadline.daemon = True
        self._deadline.start()

    def __exit__(self, kind, *details):
        if kind:
            self.end()
        super().__exit__(kind, *details)

    def end(self):
        """The family includes descendants that left the group, and the group those that lost their parent."""
        self._deadline.cancel()
        if self.poll() is None:
            send_to_all(family_of(self.pid), signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def communicate(self, *arguments, **options):
        output = super().communicate(*arguments, **options)
        if self.is_overdue:
            pytest.fail(f"{self.args} was killed after {self._deadline.interval} s. It printed:\n{output[0]}")
        return output

    def expire(self):
        self.is_overdue = True
        self.end()


@dataclass
class Project:
    """A user's folder, in which commands run as separate processes. None outlives `seconds`, or the test."""

    path: Path
    seconds: float = 300
    processes: list = field(default_factory=list)

    def write(self, name, source, header=HEADER):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(header + textwrap.dedent(source), encoding="utf-8")

    def run(self, module, *arguments):
        with self.start(module, *arguments) as process:
            output = process.communicate()[0]
        return subprocess.CompletedProcess(process.args, process.returncode, output)

    def start(self, module, *arguments, **options):
        command = [sys.executable, "-P", "-m", module, *arguments]
        environment = dict(options.pop("env", os.environ))
        if not NO_RERUNS.intersection(arguments):
            blocks = [f"-p {block}" for block in sorted(NO_RERUNS)]
            environment["PYTEST_ADDOPTS"] = " ".join([*blocks, environment.get("PYTEST_ADDOPTS", "")])
        self.processes.append(Process(command, self.seconds, cwd=self.path, env=environment, **options))
        return self.processes[-1]

    def wait_for(self, pattern, process):
        while not any(self.path.glob(pattern)):
            assert process.poll() is None, process.communicate()[0]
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
    project = Project(tmp_path)
    yield project
    for process in project.processes:
        with process:
            process.end()


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return printed.err if status == 2 else json.loads(printed.out)

    return run


@pytest.fixture
def seed():
    """Fresh for each test. pytest shows it with a failure."""
    return int(np.random.default_rng().integers(2**32))


@pytest.fixture
def least_share():
    """`least_share(rate, count)`: a share with this rate falls below it once in a million times."""
    return lambda rate, count: stats.binom.ppf(1e-6, count, rate) / count
