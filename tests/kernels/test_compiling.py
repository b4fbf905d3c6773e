"""The compile cache, on a copy of the kernels that the tests can edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import esseen.kernels
from esseen.kernels.compiling import jitted
from esseen.kernels.lanes import new_rows

PROGRAM = """
import numpy as np
from esseen.kernels import Model
model = Model("tanh(x)")
code = model.lane_code(list(model.drift))
out = np.empty((code.rows, 256))
code.function(0.0, np.full((1, 256), 0.5), np.empty((0, 256)), np.empty(0), out)
print(round(out[0, 0], 6), sum(code.function.stats.cache_hits.values()))
"""


@pytest.fixture
def copy(tmp_path):
    source = Path(esseen.kernels.__file__).parent
    shutil.copytree(source, tmp_path / "esseen/kernels", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "esseen/__init__.py").touch()
    return tmp_path


def run(folder, cache, program=PROGRAM):
    environment = os.environ | {"ESSEEN_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True).split()


def test_unchanged_code_hits_and_an_edited_callee_recompiles(copy):
    assert run(copy, copy / "cache") == ["0.462117", "0"]
    assert run(copy, copy / "cache") == ["0.462117", "1"]
    callee = copy / "esseen/kernels/elementary.py"
    callee.write_text(callee.read_text().replace("(ratio, 1.0), x)", "(ratio, 1.0), -1.0)"))
    assert run(copy, copy / "cache") == ["-0.462117", "0"]


def test_code_that_is_edited_before_it_loads_is_not_cached_under_the_old_hash(copy):
    edit = """
from pathlib import Path
import esseen.kernels.compiling
callee = Path("esseen/kernels/elementary.py")
callee.write_text(callee.read_text().replace("(ratio, 1.0), x)", "(ratio, 1.0), -1.0)"))
"""
    assert run(copy, copy / "cache", edit + PROGRAM) == ["-0.462117", "0"]
    assert not list(copy.rglob("*.nbi"))


@pytest.mark.parametrize(
    ("family", "unused"),
    [("american", ["sympy", "scipy.stats"]), ("fractional", ["esseen.kernels.fitting", "scipy.stats"])],
)
def test_a_family_loads_nothing_slow_that_it_does_not_use(tmp_path, family, unused):
    loaded = run(tmp_path, tmp_path, f"import sys; from esseen.kernels import {family}; print(*sys.modules)")
    assert not set(unused) & set(loaded)


@jitted
def halves(values):
    return values[: len(values) // 2], values[len(values) // 2 :]


@jitted
def first_of_new_rows():
    return new_rows(1, 1)[0, 0]


def test_the_views_from_a_helper_neither_free_nor_leak_their_array():
    values = np.arange(4.0)
    references = sys.getrefcount(values)
    total = numba.njit(lambda values: halves(values)[1].sum())
    assert total(values) == 5
    assert sys.getrefcount(values) == references


def test_a_helper_that_counts_no_references_cannot_allocate():
    with pytest.raises(numba.TypingError, match="new_rows allocates"):
        numba.njit(lambda: first_of_new_rows())()


def test_an_unwritable_cache_folder_means_no_cache(copy):
    (copy / "file").touch()
    assert run(copy, copy / "file/cache") == ["0.462117", "0"]
    assert not list(copy.rglob("*.nbi"))


def flip_a_bit(data):
    """Inside the machine code, where the file still unpickles."""
    at = data.index(b"\x7fELF") + 200 if b"\x7fELF" in data else len(data) // 2
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


DAMAGE = [
    ("*.nbi", lambda data: b""),
    ("*.nbc", lambda data: data[: len(data) // 2]),
    ("*.nbc", flip_a_bit),
    ("*.*", lambda data: b"\xff\x00garbage"),
]


def test_a_damaged_cache_is_mended(tmp_path):
    assert run(tmp_path, tmp_path) == ["0.462117", "0"]
    [source] = tmp_path.rglob("*.py")
    text = source.read_text()
    for pattern, damage in DAMAGE:
        for path in filter(Path.is_file, list(tmp_path.rglob(pattern))):
            path.write_bytes(damage(path.read_bytes()))
        assert run(tmp_path, tmp_path) == ["0.462117", "0"], pattern
    assert run(tmp_path, tmp_path) == ["0.462117", "1"]
    assert source.read_text() == text


STUDY = """
from esseen import Study, checks
from esseen.kernels import Euler, Model

def test_mean():
    assert checks.bias(Study.batched(Euler(Model("-x"), dt=0.5), [1.0], 0.0))
"""


@pytest.mark.parametrize(
    "command",
    ["run test_study.py --workers 1", "price --payoff put --spot 36 --strike 40 --volatility 0.2 --maturity 1"],
)
def test_without_the_jit_a_command_says_why_it_cannot_run(tmp_path, command):
    (tmp_path / "test_study.py").write_text(STUDY)
    result = subprocess.run(
        [Path(sys.executable).with_name("esseen"), *command.split()],
        cwd=tmp_path,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    output = result.stdout + result.stderr
    assert (result.returncode, "NUMBA_DISABLE_JIT is set" in output, "Traceback" in output) == (2, True, False)


def test_the_bare_folder_name_is_refused(copy):
    result = subprocess.run(
        [sys.executable, "-c", "import kernels"], cwd=copy / "esseen", capture_output=True, text=True
    )
    assert "Import this package as esseen.kernels" in result.stderr
