"""The pinned versions agree with the declared ones, and no command that a test starts can hang it or outlive it."""

import contextlib
import re
import signal
import time
import tomllib
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parent.parent

# The child leaves the process group, or else loses its parent. Either way it holds the pipe open.
HANGING = """
    import pathlib, subprocess, sys, time
    leaves = sys.argv[1] == "leaves"
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(900)"], start_new_session=leaves)
    pathlib.Path(f"{child.pid}.pid").touch()
    time.sleep(900 * leaves)
"""


@pytest.mark.parametrize("file", ["constraints.txt", ".ci/lowest.txt", ".ci/newest.txt"])
def test_the_pins_follow_the_declared_versions(file):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / file).read_text(), re.MULTILINE))
    extras = project["optional-dependencies"]
    for requirement in map(Requirement, project["dependencies"] + extras["dask"] + extras["parquet"]):
        pin = Version(pins.get(canonicalize_name(requirement.name), "0"))
        [bound] = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
        assert pin == bound if "lowest" in file else pin >= bound, f"{requirement}: run `make constraints`"


@pytest.fixture
def script(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.path))
    return lambda source: project.write("script.py", source, header="")


@pytest.mark.parametrize("child", ["leaves", "is orphaned"])
def test_a_hanging_command_fails_its_test_and_leaves_no_process(project, script, child):
    script(HANGING)
    process = project.start("script", child)
    while not (marks := list(project.path.glob("*.pid"))):
        time.sleep(0.02)
    if child == "is orphaned":
        process.wait()
    process.expire()
    with pytest.raises(pytest.fail.Exception, match="was killed after"):
        process.communicate()
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(int(marks[0].stem)).status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.02)


def test_the_deadline_ends_a_run_and_a_wait_for_a_file(project, script):
    script("import time; time.sleep(900)")
    project.seconds = 0.1
    with pytest.raises(pytest.fail.Exception, match="was killed after"):
        project.run("script")
    with pytest.raises(pytest.fail.Exception, match="was killed after"):
        project.wait_for("nothing", project.start("script"))


def test_a_command_hears_ctrl_c_though_the_tests_ignore_it(project, script):
    script("import signal; print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)")
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        assert project.run("script").stdout == "True\n"
    finally:
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(
    ("arguments", "loaded"),
    [([], set()), (["-p", "no:flaky"], {"rerunfailures"}), (["-p", "no:rerunfailures"], {"flaky"})],
)
def test_a_rerun_plugin_is_loaded_only_where_it_is_wanted(project, pytestconfig, arguments, loaded):
    plugins = ("flaky", "rerunfailures")
    [listed] = re.findall("^plugins: .*", project.pytest(*arguments).stdout, re.MULTILINE)
    assert {name for name in plugins if name in listed} == loaded
    assert not any(map(pytestconfig.pluginmanager.has_plugin, plugins))
