"""Free memory under the limits of cgroups, on made-up trees laid out as the kernel's documentation has them."""

import sys
from types import SimpleNamespace

import pytest

from esseen import Study, UsageError
from esseen.studies.replicates import memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has cgroups.")

MB = 10**6
MACHINE = 1000
JOB = "slurm/job:7"
STEP = f"{JOB}/step_0"


@pytest.fixture(params=["v1", "v2"])
def limit(request, tmp_path, monkeypatch):
    """Puts this process in STEP, and sets a group's limit (None for none), usage and reclaimable cache, in MB."""
    monkeypatch.setattr(memory, "_ROOT", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=MACHINE * MB))
    is_v1 = request.param == "v1"
    (tmp_path / "proc/self").mkdir(parents=True)
    membership = f"5:cpu,cpuacct:/other\n4:memory:/{STEP}\n0::/other\n" if is_v1 else f"0::/{STEP}\n"
    (tmp_path / "proc/self/cgroup").write_text(membership)

    def write(group, most, used, cache=0):
        half, with_shared = cache * MB // 2, (cache + 5) * MB
        if is_v1:
            files = {"limit_in_bytes": most * MB if most else 2**63 - 4096, "usage_in_bytes": used * MB}
            stat = f"active_file 1\ntotal_cache {with_shared}\ntotal_inactive_file {half}\ntotal_active_file {half}"
        else:
            files = {"max": most * MB if most else "max", "current": used * MB}
            stat = f"file {with_shared}\ninactive_file {half}\nactive_file {half}"
        folder = tmp_path / "sys/fs/cgroup" / ("memory" if is_v1 else "") / group
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in (files | {"stat": stat}).items():
            (folder / f"memory.{name}").write_text(f"{content}\n")

    return write


@pytest.mark.parametrize(
    ("groups", "free"),
    [
        pytest.param([], MACHINE, id="nothing is mounted"),
        pytest.param([(JOB, None, 90), (STEP, None, 30)], MACHINE, id="no limit"),
        pytest.param([(STEP, 5000, 30)], MACHINE, id="a limit beyond the machine"),
        pytest.param([("other", 100, 30), (f"{JOB}/step_1", 100, 30)], MACHINE, id="limits on others"),
        pytest.param([(JOB, None, 90), (STEP, 100, 30)], 70, id="its own group"),
        pytest.param([(JOB, 100, 90), (STEP, None, 30)], 10, id="an ancestor"),
        pytest.param([(JOB, 200, 180), (STEP, 100, 30)], 20, id="a larger limit that others have nearly used up"),
        pytest.param([(STEP, 100, 100, 60)], 60, id="full of cache"),
        pytest.param([(STEP, 100, 110)], 0, id="over the limit"),
        pytest.param([("", 100, 30)], 70, id="a container that sees only its own group"),
    ],
)
def test_the_tightest_limit_counts(limit, groups, free):
    for group in groups:
        limit(*group)
    assert memory.free_memory() == free * MB


@pytest.mark.parametrize(("missing", "free"), [("memory.stat", 70), ("proc/self/cgroup", MACHINE)])
def test_a_sandbox_may_lack_a_file(limit, tmp_path, missing, free):
    limit(STEP, 100, 30, 20)
    next(tmp_path.rglob(missing)).unlink()
    assert memory.free_memory() == free * MB


def test_a_study_is_refused_under_a_limit_and_drawn_without_it(limit):
    def draw():
        return Study.batched(lambda rng, count: rng.random((count, 1000))).draw(4000)  # 32 MB

    limit(JOB, 100, 90)
    with pytest.raises(UsageError, match="too large for memory"):
        draw()
    limit(JOB, None, 90)
    draw()
