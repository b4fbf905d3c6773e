"""The compile cache, on a copy of the kernels that the tests can edit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import esseen.kernels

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


def run(folder, cache):
    environment = os.environ | {"ESSEEN_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder, env=environment, text=True).split()


def test_unchanged_code_hits_and_an_edited_callee_recompiles(copy):
    assert run(copy, copy / "cache") == ["0.462117", "0"]
    assert run(copy, copy / "cache") == ["0.462117", "1"]
    callee = copy / "esseen/kernels/elementary.py"
    callee.write_text(callee.read_text().replace("(ratio, 1.0), x)", "(ratio, 1.0), -1.0)"))
    assert run(copy, copy / "cache") == ["-0.462117", "0"]


def test_an_unwritable_cache_folder_means_no_cache(copy):
    (copy / "file").touch()
    assert run(copy, copy / "file/cache") == ["0.462117", "0"]
    assert not list(copy.rglob("*.nbi"))


def test_the_bare_folder_name_is_refused(copy):
    result = subprocess.run(
        [sys.executable, "-c", "import kernels"], cwd=copy / "esseen", capture_output=True, text=True
    )
    assert "Import this package as esseen.kernels" in result.stderr
