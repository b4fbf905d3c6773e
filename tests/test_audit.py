"""The audit's known bugs are still found and confirmed, and it leaves out no sampler."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

AUDIT = Path(__file__).parent.parent / "examples/audit"


def test_a_sample_of_the_audit_is_as_expected(project):
    shutil.copytree(AUDIT, project.path, dirs_exist_ok=True)
    done = project.esseen("run", ".", "-k", "left_out or huge or kappa4 or standard_cauchy", "--workers", "1")
    assert done.returncode == 0, done.stdout
    standings = [claim["standing"] for claim in project.summary()["claims"]]
    assert standings.count("known") == 6
    assert standings.count("certified") == 2


@pytest.mark.parametrize("bug", runpy.run_path(str(AUDIT / "confirm.py"))["BUGS"], ids=lambda bug: bug.__name__)
@np.errstate(all="ignore")
def test_each_bug_is_confirmed_without_esseen(bug):
    """The gap is over 6 standard errors of a share of 200,000 draws, or of their variance if that is due to be 1."""
    seen, due = bug()
    variance = 2 if due == 1 else due * (1 - due)
    assert abs(seen - due) > 6 * (variance / 200_000) ** 0.5
